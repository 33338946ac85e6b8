"""The inner loops of crossed tiles, as the compiler writes them."""

import json
import re

import pytest


@pytest.mark.parametrize(
    ("target", "rows", "vectors", "crossed"),
    [("x86-64-v4", 8, 3, 1), ("x86-64-v4", 5, 4, 1), ("x86-64-v4", 3, 5, 2), ("x86-64-v3", 5, 2, 1)],
)
def test_a_crossed_tile_that_fills_the_registers_does_not_spill(hone, target, rows, vectors, crossed):
    config = {"tile_rows": rows, "tile_vectors": vectors, "crossed_vectors": crossed, "block_strips": 1}
    config |= {"column_parts": 1, "share_x": 0, "unroll": 2, "prefetch_w": 16, "stream_w": 1, "split_loads": 0}
    record = {"v": 1, "id": "0" * 12, "task": "dense:m=120,n=240,k=384", "target": target, "threads": 1}
    record |= {"template": "product.crossed", "template_version": 1, "config": config, "status": "ok", "seconds": [1]}
    hone.write("hone.jsonl", json.dumps(record) + "\n")
    listing = hone.run("replay", "hone.jsonl", "--trial", record["id"], "--emit", "asm").stdout
    loops = re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?)\bj\w+\s+\1$", listing, re.M | re.S)
    loop = max((body for _, body in loops), key=lambda body: body.count("vfmadd"))
    assert (loop.count("vfmadd"), loop.count("vaddps")) == (rows * (2 * vectors - crossed), rows * 2 * crossed)
    assert not re.search(r"%r[sb]p\).*mm|mm.*%r[sb]p\)", loop), loop
