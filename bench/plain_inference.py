"""plain_inference.py MODEL FOLDER: runs a model on each .npz file, as a command whose memory is measured."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

if __name__ == "__main__":
    session = onnxruntime.InferenceSession(sys.argv[1])
    for path in sorted(Path(sys.argv[2]).glob("*.npz")):
        arrays = np.load(path)
        session.run(None, {each.name: arrays[each.name] for each in session.get_inputs()})
