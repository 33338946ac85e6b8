"""Piper voices as they are published: agreement with ONNX Runtime, speed beside it, and what Whisper hears."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import transformers
from commands import HONE, call, work_in
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import hone

Array = NDArray[Any]

VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
SENTENCE = "Please turn on the light in the kitchen, and tell me what time it is."
PHONEMES = "plˈiːz tˈɜːn ˈɑːn ðə lˈaɪt ɪnðə kˈɪtʃən, ænd tˈɛl mˌiː wˌʌt tˈaɪm ɪɾ ˈɪz."  # noqa: RUF001
ROUNDS, WHISPER, WHISPER_RATE = 7, "openai/whisper-tiny", 16000


def downloaded(voice: str, folder: Path) -> tuple[Path, dict[str, Any]]:
    locale, speaker, quality = voice.split("-")
    name = f"{locale[:2]}/{locale}/{speaker}/{quality}/{voice}.onnx"
    model, settings = (
        Path(hf_hub_download("rhasspy/piper-voices", name + end, local_dir=folder)) for end in ("", ".json")
    )
    return model, json.loads(settings.read_text())


def heard(audio: Array, rate: int) -> str:
    count = len(audio) * WHISPER_RATE // rate
    resampled = np.fft.irfft(np.fft.rfft(audio)[: count // 2 + 1], count) * count / len(audio)
    processor: Any = transformers.WhisperProcessor.from_pretrained(WHISPER)
    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    features = processor(resampled, sampling_rate=WHISPER_RATE, return_tensors="pt").input_features
    return str(processor.decode(model.generate(features, language="en")[0], skip_special_tokens=True)).strip()


def compare(voice: str, folder: Path, tuning_time: str) -> None:
    model, settings = downloaded(voice, folder)
    log, library = folder / f"{voice}.jsonl", folder / f"lib-{voice}"
    flags = (model, "--shape", "phonemes=1..256", "--bound", 1000, "--threads", 1, "--log", log)
    log.touch()
    if tuning_time != "0":
        call(HONE, "tune", *flags, "--time", tuning_time)
    call(HONE, "build", *flags, "-o", library)

    numbers, usual, rate = settings["phoneme_id_map"], settings["inference"], settings["audio"]["sample_rate"]
    ids = [number for sound in "^" + PHONEMES for number in numbers[sound] + numbers["_"]] + numbers["$"]
    feed = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array([0, 1, 0], np.float32)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    net, peer = hone.load(library), onnxruntime.InferenceSession(model, options)

    own_seconds, peer_seconds = [], []
    for _ in range(ROUNDS):
        start = time.thread_time()
        [own] = net.run(feed)
        middle = time.thread_time()
        [wanted] = peer.run(None, feed)
        own_seconds.append(middle - start)
        peer_seconds.append(time.thread_time() - middle)
    error = np.linalg.norm(own - wanted) / np.linalg.norm(wanted)
    print(f"{voice}: {own.size / rate:.2f} s of speech in {min(own_seconds):.3f} s")
    print(f"  {min(peer_seconds) / min(own_seconds):.2f}x ONNX Runtime's speed, and {error:.1e} from its result")

    feed["scales"] = np.array([usual["noise_scale"], usual["length_scale"], usual["noise_w"]], np.float32)
    print(f"  with noise, Whisper tiny hears: {heard(net.run(feed)[0].ravel(), rate)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=VOICES, nargs="+", default=VOICES)
    parser.add_argument("--time", default="0", help="to tune each voice for; 0 for none")
    arguments = parser.parse_args()
    print(f"They say: {SENTENCE}")
    for voice in arguments.only:
        compare(voice, work_in(arguments.folder), arguments.time)


if __name__ == "__main__":
    main()
