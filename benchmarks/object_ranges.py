"""Measure the range of each layer of the detector's ResNet, for its int8 form.

    python benchmarks/object_ranges.py FILE... > python/lance_mmkg/models/detector_ranges.json

A video stands for its middle frame. After a change, give the conversion in detector.py a new name.
"""

import json
import re
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lance_mmkg.models.detector import DETECTOR_MODEL, as_pixels, fitted
from lance_mmkg.models.hub import model_source
from lance_mmkg.models.picture import as_picture
from transformers import AutoModelForObjectDetection

# Clipping the rarest values leaves finer steps for all the others.
PERCENTILES = (0.001, 99.999)


def main() -> None:
    model = AutoModelForObjectDetection.from_pretrained(model_source(DETECTOR_MODEL))
    resnet = next(each for each in model.modules() if hasattr(each, "layer4"))
    seen = defaultdict(list)

    def note(name: str, _module: Any, _inputs: Any, output: torch.Tensor) -> None:
        values = output.numpy().ravel()[::7]
        low, high = np.percentile(values, PERCENTILES)
        seen[name].append((0 if re.search("bn[12]$", name) else min(low, 0), high))

    for name, module in resnet.named_modules():
        if re.search(r"(bn\d|downsample\.1|^layer\d\.\d)$", name):
            module.register_forward_hook(partial(note, name))
    with torch.no_grad():
        for path in sys.argv[1:]:
            resnet(torch.from_numpy(as_pixels(fitted(as_picture(Path(path).read_bytes())))))
    ranges = {"pixels": [-2.12, 2.64]}
    for name, each in seen.items():
        lows, highs = zip(*each, strict=True)
        ranges[name] = [float(f"{end:.3g}") for end in (min(lows), max(highs))]
    print(json.dumps(ranges).replace("], ", "],\n "))


if __name__ == "__main__":
    main()
