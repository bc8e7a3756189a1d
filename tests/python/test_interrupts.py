"""Signals during a call. Each test has a process of its own, and a kernel that would never end."""

import subprocess
import sys

import pytest

PRELUDE = '''
import contextlib, io, os, signal, threading, time, kdsl, numpy as np
ops = kdsl.compile("""
kernel stuck(inout x: f32[N]) { while x[0] < 1e9 { x += 1 } }
kernel last_task(inout x: f32[N]) {
    parallel for i in range(2) {
        for j in range(where(i == 1, 1 << 60, 3000000)) { x[i] = x[i] * 0.5 + 1 }
    }
}
kernel talking(inout x: f32[N]) { while x[0] < 1e9 { x += 1; print(x[0]) } }
kernel twice(x: f32[N], out y: f32[N]) { y = 2 * x }
""")
kdsl.set_num_threads(2)
x = np.zeros(1 << 18, np.float32)
signal.signal(signal.SIGINT, signal.default_int_handler)

def soon(number):
    def send():
        while x[1] == 0:
            time.sleep(0.01)
        os.kill(os.getpid(), number)
    threading.Thread(target=send).start()
'''


def run(text):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + text],
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.mark.parametrize("kernel", ["stuck", "last_task", "talking"])
def test_ctrl_c(kernel):
    text = f"""
for _ in range(2):
    x[:] = 0
    try:
        soon(signal.SIGINT)
        with contextlib.redirect_stdout(io.StringIO()):
            ops.{kernel}(x)
    except KeyboardInterrupt:
        print(np.array_equal(ops.twice(x), 2 * x))
"""
    assert run(text).split() == ["True", "True"]


def test_a_call_goes_on_until_a_handler_raises():
    text = """
seen = []
def handle(number, frame):
    seen.append(float(ops.twice(np.ones(1 << 18, np.float32)).sum()))
    if len(seen) == 3:
        raise TimeoutError(seen)
    soon(number)
signal.signal(signal.SIGUSR1, handle)
try:
    soon(signal.SIGUSR1)
    ops.stuck(x)
except TimeoutError as error:
    print(error)
"""
    assert run(text) == str([2.0**19] * 3)


def test_calls_on_other_threads_go_on():
    text = """
other = threading.Thread(target=ops.stuck, args=(np.zeros(8, np.float32),), daemon=True)
other.start()
try:
    soon(signal.SIGINT)
    ops.stuck(x)
except KeyboardInterrupt:
    other.join(0.3)
    print(other.is_alive())
"""
    assert run(text) == "True"
