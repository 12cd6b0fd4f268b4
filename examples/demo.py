"""Compile plain NumPy functions with Plait, check them, and time them beside NumPy."""

import os
import tempfile
import time
import timeit

import numpy as np

import plait


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def layer_norm(x, weight, bias, eps=1e-5):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + eps) * weight + bias


def adam_step(weight, gradient, mean, square, rate=1e-3):
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient * gradient
    return weight - rate * mean / (np.sqrt(square) + 1e-8), mean, square


def haversine(lat1, lon1, lat2, lon2):
    chord = np.sin((lat2 - lat1) / 2) ** 2
    chord += np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(chord))


def blur(image):
    rows = (image[:-2] + image[1:-1] + image[2:]) / 3
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 3


def seconds_per_call(function, args):
    return np.median(timeit.repeat(lambda: function(*args), number=1, repeat=100))


def show(function, *args):
    compiled = plait.jit(function)
    start = time.perf_counter()
    result = compiled(*args)
    first_call = time.perf_counter() - start

    expected = np.asarray(function(*(x.astype(np.float64) for x in args)))
    error = np.abs(np.asarray(result) - expected).max() / np.abs(expected).max()
    if not error < 1e-5:
        raise SystemExit(f"{function.__name__} is wrong by {error:.1e} of its largest value")

    theirs, ours = seconds_per_call(function, args), seconds_per_call(compiled, args)
    print(
        f"{function.__name__:12}{theirs * 1e6:9.0f} µs{ours * 1e6:9.0f} µs{theirs / ours:10.1f}x"
        f"{first_call * 1e3:10.0f} ms{error:11.0e}"
    )


def main():
    random = np.random.default_rng(0)
    a, b, c, d = random.random((4, 512, 1024), dtype=np.float32)

    print(f"float32, {a.shape}. Errors are relative, against NumPy in float64.\n")
    print(f"{'':12}{'NumPy':>12}{'Plait':>12}{'Speed-up':>11}{'First call':>13}{'Error':>11}")
    show(softmax, a)
    show(layer_norm, a, b[0], c[0])
    show(adam_step, a, b, c, d)
    show(haversine, a, b, c, d)
    show(blur, a)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:  # so that each first call compiles
        os.environ["PLAIT_CACHE_DIR"] = empty_cache
        main()
