"""What a new user does with the two wheels. It needs only them, and the demo's model as its argument."""

import sys

import numpy as np

import hone

model = sys.argv[1]
dice = np.random.default_rng(0)
images = dice.standard_normal((24, 3, 1, 1), np.float32) + dice.standard_normal((24, 3, 96, 96), np.float32)
hone.build(model, "float", quiet=True)
[wanted] = hone.load("float").run(images[:1])

hone.quantize(model, "small.hone", samples=images, target="rpi5", max_error=0.5, quiet=True)
assert hone.tune("small.hone", time="4s", quiet=True)
hone.build("small.hone", "out", target="native", quiet=True)
[scores] = hone.load("out").run(images[:1])
assert np.abs(scores - wanted).max() < 0.02

hone.build("small.hone", "pi", target="rpi5", quiet=True)
assert np.fromfile("pi/libnet.so", np.uint16, 10)[9] == 183  # AArch64
np.save("image.npy", images[:1])
np.save("scores.npy", scores)
hone.run("small.hone", board="qemu:rpi5", input="image.npy", expect="scores.npy", tolerance=0.02, quiet=True)
print("the wheels work")
