"""The inner loops of tiles that fill the registers of x86, as the compiler writes them."""

import json
import re

import pytest

CROSSED = {"block_strips": 1, "column_parts": 1, "share_x": 0, "prefetch_w": 16, "stream_w": 1}
PLAIN = {"row_block": 784, "channel_block": 240, "columns_outer": 0, "columns_inner": 0, "prefetch_w": 0}
PLAIN |= {"prefetch_y": 0, "pack_x": 0, "stream_w": 0}


@pytest.mark.parametrize(
    ("target", "rows", "vectors", "crossed"),
    [("x86-64-v4", *tile) for tile in [(9, 3, 0), (14, 2, 0), (5, 5, 0), (8, 3, 1), (5, 4, 1), (3, 5, 2)]]
    + [("x86-64-v3", 4, 3, 0), ("x86-64-v3", 5, 2, 1)],
)
def test_a_full_tile_does_not_spill(hone, target, rows, vectors, crossed):
    columns = 16 * vectors
    config = {"tile_rows": rows, "tile_vectors": vectors, "unroll": 2, "split_loads": 0}
    config |= CROSSED | {"crossed_vectors": crossed} if crossed else PLAIN | {"column_block": columns}
    record = {"v": 1, "id": "0" * 12, "task": f"dense:m=784,n={columns},k=240,residual=1", "target": target}
    record |= {"template": "product.crossed" if crossed else "dense.tiled", "template_version": 1, "config": config}
    hone.write("hone.jsonl", json.dumps(record | {"threads": 1, "status": "ok", "seconds": [1]}) + "\n")

    listing = hone.run("replay", "hone.jsonl", "--trial", record["id"], "--emit", "asm").stdout
    loops = re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?)\bj\w+\s+\1$", listing, re.M | re.S)
    loop = max((body for _, body in loops), key=lambda body: body.count("vfmadd"))
    assert (loop.count("vfmadd"), loop.count("vaddps")) == (rows * (2 * vectors - crossed), rows * 2 * crossed)
    assert not re.search(r"%rsp\).*mm|mm.*%rsp\)", loop), loop
