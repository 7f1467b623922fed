"""Writes the examples' data: `python examples/make_data.py`. The constants are the answers planted in them."""

import csv
from datetime import datetime
from pathlib import Path

import numpy as np
import xlsxwriter
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

DATA = Path(__file__).parent / "data"
WEIGHTS = np.array([2, -1.5, 0, 0])
SPARSE = np.bincount([3, 17, 31], [1.5, -2, 1], 40)
AMPLITUDE, RATE = 2.5, 0.4
SIGNAL = np.array([1 + 0.5j, -0.5j, 0.8, -1 + 1j])
NETWORK = {
    "W": np.array([[1, -0.5], [0.5, 1], [0, 0.8], [-0.7, 0]]),
    "c": np.array([0.3, -0.2]),
    "v": np.array([1.5, -1]),
}
GROUPS = np.repeat(np.arange(10), [3, 5] * 5)
GROUPED = np.bincount([8, 9, 10, 24, 25, 26], [1, -2, 1.5, -1, 0.5, 2], 40)
STEPS = np.repeat([0, 2, 0, -1, 0], [8, 7, 10, 6, 9])
PRECISION = np.eye(5) - 0.4 * (np.eye(5, k=1) + np.eye(5, k=-1))
LEFT, RIGHT = np.random.default_rng(1).choice([-2, -1, 1, 2], (2, 40, 2))
RANK_TWO = LEFT @ RIGHT.T
PICTURE = np.full((24, 24), 0.2)
PICTURE[3:11, 4:14] = 0.8
PICTURE[np.hypot(*(np.indices((24, 24)) - 16)) < 5] = 0.6
BLUR = np.outer([1, 2, 1], [1, 2, 1]) / 16


def numbers(name, values):
    np.savetxt(DATA / f"{name}.csv", values, "%.10g", ",")


def table(name, header, rows):
    with open(DATA / f"{name}.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def workbook(name, **sheets):
    with xlsxwriter.Workbook(DATA / f"{name}.xlsx") as book:
        book.set_properties({"created": datetime(2020, 1, 1)})  # So that the same data give the same file.
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for k, row in enumerate(rows):
                sheet.write_row(k, 0, row)


def picture(name, values):
    Image.fromarray((255 * values.clip(0, 1)).round().astype(np.uint8)).save(DATA / f"{name}.png")


def written(name):
    return np.loadtxt(DATA / f"{name}.csv", delimiter=",")


def regression(rng):
    A = rng.normal(size=(80, 4)).round(2)
    b = rng.normal(A @ WEIGHTS, 0.1).round(3)
    outliers = b + np.where(np.arange(80) % 5 == 0, rng.uniform(5, 15, 80), 0).round(3)
    numbers("A", A)
    numbers("b", b)
    numbers("b_outliers", outliers)
    numbers("classes", np.sign(rng.normal(A @ WEIGHTS, 1.5)))
    numbers("b_network", (np.tanh(A @ NETWORK["W"] + NETWORK["c"]) @ NETWORK["v"]).round(4))


def matrices(rng):
    wide = rng.normal(size=(20, 40)).round(1)
    numbers("A_wide", wide)
    numbers("b_wide", wide @ SPARSE)
    numbers("A_rank5", rng.integers(-3, 4, (20, 5)) @ rng.integers(-3, 4, (5, 12)))
    probes = rng.normal(size=(32, 4)) + 1j * rng.normal(size=(32, 4))
    np.save(DATA / "A_complex.npy", probes)
    numbers("magnitudes", np.abs(probes @ SIGNAL))


def responses(rng):
    """More things to predict from A."""
    A = written("A")
    numbers("classes_separable", np.sign(A @ WEIGHTS + 0.5))
    scores = np.c_[A @ WEIGHTS, 2 * A[:, 1], np.ones(80)]
    numbers("classes_three", rng.gumbel(scores).argmax(axis=1))
    numbers("counts", rng.poisson(np.exp(1 + A @ WEIGHTS / 4)))


def signals(rng):
    """Noisy measurements by A_wide, and a tight frame: the means of neighbours, then half their differences."""
    wide = written("A_wide")
    numbers("groups", GROUPS)
    numbers("b_groups", rng.normal(wide @ GROUPED, 0.05).round(3))
    numbers("b_steps", rng.normal(wide @ STEPS, 0.05).round(3))
    same, following = np.eye(40), np.roll(np.eye(40), 1, axis=1)
    numbers("frame", np.r_[same + following, same - following] / 2)


def structured_matrices(rng):
    numbers("Y", np.linalg.solve(np.linalg.cholesky(PRECISION).T, rng.normal(size=(5, 100))).T.round(2))
    spikes = rng.permutation(np.r_[rng.choice([-10, 10], 80), np.zeros(1520)]).reshape(40, 40)
    numbers("M_spikes", RANK_TWO + spikes)
    row, column = np.nonzero(rng.random((20, 20)) < 0.6)
    table("entries", ["row", "column", "value"], zip(row, column, RANK_TWO[row, column]))


def common_lines(rng):
    """Six views of a molecule. The planes of any two meet in a line, which each sees in its own coordinates."""
    R = Rotation.from_quat(rng.normal(size=(6, 4))).as_matrix()
    S, w = np.zeros((6, 2, 6, 2)), np.triu(rng.integers(1, 4, (6, 6)), 1)
    for i, j in zip(*np.nonzero(w + w.T)):
        line = np.cross(R[i, :, 2], R[j, :, 2])
        S[i, :, j] = np.outer(line @ R[i, :, :2], line @ R[j, :, :2]) / (line @ line)
    numbers("lines", S.reshape(12, 12))
    numbers("line_weights", np.kron(w + w.T, np.ones((2, 2))))


def pictures(rng):
    picture("noisy", rng.normal(PICTURE, 0.06))
    picture("blurred", rng.normal(ndimage.convolve(PICTURE, BLUR, mode="reflect"), 0.005))
    picture("speckled", np.where(rng.random(PICTURE.shape) < 0.05, rng.integers(0, 2, PICTURE.shape), PICTURE))
    picture("holes", PICTURE * (rng.random(PICTURE.shape) < 0.6))


def samples(rng):
    t = np.arange(30) / 4
    clean = AMPLITUDE * np.exp(-RATE * t)
    table("decay", ["t", "y"], zip(t, rng.normal(clean, 0.05).round(3)))
    table("decay_outliers", ["t", "y"], zip(t, (clean + (np.arange(30) % 10 == 4)).round(10)))
    numbers("sample", rng.gamma(3, 0.5, 12).round(3))


def graph(rng):
    """A ring with chords, each edge listed both ways. One chord has too few replies to be used."""
    edges = [(k, (k + 1) % 10, rng.integers(2, 6)) for k in range(10)] + [(0, 5, 1), (1, 4, 3), (2, 8, 2)]
    table("edges", ["tail", "head", "replies"], edges + [(head, tail, replies) for tail, head, replies in edges])


def decisions(rng):
    np.save(DATA / "transitions.npy", rng.dirichlet(np.full(6, 0.5), (3, 6)))
    numbers("rewards", rng.random((3, 6)).round(2))


def scene(rng):
    """Four cameras see the same 15 points, without noise. The files of cameras and points hold rough guesses."""
    poses = rng.normal([0, 0, 0, 0, 0, -6], 0.4, (4, 6))
    cameras, points = np.c_[poses, np.tile([500, -0.1, 0.02], (4, 1))], rng.normal(size=(15, 3))
    camera, point = np.indices((4, 15)).reshape(2, -1)
    c = cameras[camera]
    P = Rotation.from_rotvec(c[:, :3]).apply(points[point]) + c[:, 3:6]
    p = -P[:, :2] / P[:, 2:]
    r2 = np.sum(p**2, axis=1)
    pixels = p.T * c[:, 6] * (1 + c[:, 7] * r2 + c[:, 8] * r2**2)
    table("sightings", ["camera", "point", "x", "y"], zip(camera, point, *pixels.round(2)))
    numbers("cameras", rng.normal(cameras, 0.01).round(3))
    numbers("points", rng.normal(points, 0.05).round(3))


def planning(rng):
    plants, shops = ["Leeds", "Derby", "Bristol"], ["York", "Bath", "Oxford", "Chester"]
    routes = [(p, s, rng.integers(2, 10)) for p in plants for s in shops if (p, s) != ("Leeds", "Bath")]
    table("plants", ["plant", "capacity", "rent"], zip(plants, [350, 400, 300], [900, 1200, 700]))
    table("shops", ["shop", "demand"], zip(shops, [180, 120, 220, 130]))
    table("routes", ["plant", "shop", "cost"], routes)
    people = ["Ana", "Ben", "Chen", "Dara"]
    table("hours", ["person", "design", "build", "test", "write"], zip(people, *rng.integers(2, 12, (4, 4))))
    workbook(
        "diet",
        foods=[
            ["food", "price", "most", "energy", "protein", "calcium"],
            ["oats", 0.3, 4, 110, 4, 2],
            ["chicken", 2.4, 3, 205, 32, 12],
            ["eggs", 1.3, 2, 160, 13, 54],
            ["milk", 0.9, 8, 160, 8, 285],
            ["pie", 2.0, 2, 420, 4, 22],
            ["beans", 1.9, 2, 260, 14, 80],
        ],
        needs=[["nutrient", "least"], ["energy", 2000], ["protein", 55], ["calcium", 800]],
    )
    workbook(
        "生产计划",
        产品=[["产品", "成本", "工时", "仓储费", "期初库存"], ["桌子", 120, 3, 6, 10], ["椅子", 45, 1, 3, 30]],
        月份=[["月份", "可用工时"], ["一月", 300], ["二月", 240], ["三月", 300], ["四月", 290]],
        需求=[["产品", "一月", "二月", "三月", "四月"], ["桌子", 40, 50, 70, 60], ["椅子", 100, 120, 150, 140]],
    )


def common_line_directions(rng):
    """Six views again: entry (i, j) is the line that view i shares with view j, in the coordinates of view i."""
    R = Rotation.from_quat(rng.normal(size=(6, 4))).as_matrix()
    lines = np.cross(R[:, None, :, 2], R[None, :, :, 2]) * np.where(np.tri(6), -1, 1)[:, :, None]
    lines /= np.linalg.norm(lines, axis=2, keepdims=True) + np.eye(6)[:, :, None]
    np.save(DATA / "common_lines.npy", np.einsum("ijk,ikl->ijl", lines, R) * [1, 1, 0])


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    for write in (regression, matrices, samples, graph, decisions, scene, planning, common_line_directions):
        write(np.random.default_rng(0))
    for write in (responses, signals, structured_matrices, common_lines, pictures):
        write(np.random.default_rng(2))  # Another seed, or their noise would repeat the entries of A.
