"""Runs kernels on NumPy arrays through `kdsl run`, for tests that check values."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

rng = np.random.default_rng(1)


def rand(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def run(path, kernel, *options, **inputs):
    """Returns the kernel's outputs by name. Any message, even a warning, is a failure."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["kdsl", "run", str(path), kernel, "--out", f"{folder}/out", *options]
        Path(folder, "out").mkdir()
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                np.save(f"{folder}/{name}.npy", value)
                command.append(f"{name}={folder}/{name}.npy")
            else:
                command.append(f"{name}={value}")
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, ""), f"{command}:\n{done.stderr}"
        return {file.stem: np.load(file) for file in Path(folder, "out").iterdir()}


def expect(path, kernel, inputs, **outputs):
    """Compiled and interpreted, the kernel gives exactly these outputs."""
    for options in [], ["--interpret"]:
        got = run(path, kernel, *options, **inputs)
        for name, want in outputs.items():
            what = f"`{name}` of {kernel} {options}"
            assert got[name].shape == np.shape(want), f"{what} has shape {got[name].shape}"
            np.testing.assert_array_equal(got[name], want, err_msg=what)
