"""Usage: python docs/gallery.py

Regenerates the images in docs/gallery by running each command in tasks.md on synthetic inputs,
and the two images of the README.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from sklearn.datasets import load_sample_image

import npp_jax
from npp_jax.imaging.demo_scene import render_wall_with_sign

DOCS_DIRECTORY = Path(__file__).parent
sys.path.append(str(DOCS_DIRECTORY.parent / "tests"))

from camera_scenes import render_floor  # noqa: E402


def render_terrace() -> tuple[np.ndarray, np.ndarray]:
    """Return a tiled floor in perspective with a ball and its shadow, and the floor's mask."""
    y, x = np.indices((1200, 1500)) / 3
    distance = 400 / np.maximum(y - 40, 1)
    u, v = np.tensordot([[0.94, 0.34], [-0.34, 0.94]], [(x - 250) / 400 * distance, distance], 1)
    tiles = np.where(((u % 0.2 < 0.015) | (v % 0.2 < 0.015))[..., None], 90, [150, 185, 200])
    shadow = np.clip((np.hypot((x - 225) / 95, (y - 282) / 28) - 0.85) / 0.2, 0, 1)
    floor = tiles * ((0.45 + 0.55 * shadow) / (0.9 + 0.08 * distance))[..., None]
    ball = np.hypot(x - 280, y - 225) < 55
    ball_colors = np.clip(1 - np.hypot(x - 305, y - 200) / 130, 0, 1)[..., None] * [250, 220, 70]
    background = np.where(ball[..., None], ball_colors, [205, 215, 230])
    is_floor = (y > 100) & ~ball
    image, coverage = (
        cv2.resize(array.astype(np.float32), (500, 400), interpolation=cv2.INTER_AREA)
        for array in (np.where(is_floor[..., None], floor, background), is_floor)
    )
    return image, coverage > 0.4


def make_inputs() -> dict[str, np.ndarray]:
    """Return the RGB input images, keyed by the file names that tasks.md uses."""
    wall, sign = render_wall_with_sign()
    y, x = np.indices(sign.shape)
    tiles = np.where((x % 44 < 4) | (y % 44 < 4), 0, 1 + (abs(x % 44 - 24) + abs(y % 44 - 24) < 13))
    floor = np.float32([[70, 70, 75], [215, 205, 180], [40, 90, 150]])[tiles]
    sigmas = np.clip((260 - y[:, 0]) / 60, 0.01, 3.5)  # Defocus grows with the distance.
    floor = np.array([cv2.GaussianBlur(floor, (0, 0), s)[row] for row, s in enumerate(sigmas)])
    floor += np.random.default_rng(0).normal(0, 2, floor.shape)
    path_mask = np.abs(x - 256 - 90 * np.sin(y / 90)) < 40 + y / 8
    grass = skimage.data.grass()[..., None] * np.array([0.6, 0.9, 0.4])
    terrace, terrace_floor = render_terrace()
    gravel = skimage.data.gravel()[..., None] * np.array([1, 0.93, 0.8])
    occlusion = cv2.GaussianBlur(np.float32(sign), (0, 0), 3)[..., None]
    room = render_floor("boards", 32, 28, shape=(512, 640))
    return {
        "room.png": room.image,
        "room_floor.png": np.dstack([255 * room.mask] * 3),
        "wall.png": wall,
        "hole.png": np.dstack([255 * sign] * 3),
        "shadow.png": gravel * (1 - occlusion * np.array([0.8, 0.75, 0.65])) ** (1 / 2.2),
        "shadow_box.png": np.pad(np.full((422, 210, 3), 255), ((90, 0), (150, 152), (0, 0))),
        "flower.png": load_sample_image("flower.jpg"),
        "box.png": np.pad(np.full((340, 380, 3), 255), ((50, 37), (130, 130), (0, 0))),
        "floor.png": floor,
        "garden.png": np.where(
            y[..., None] < 120, wall, np.where(path_mask[..., None], gravel, grass)
        ),
        "grass.png": grass,
        "terrace.png": terrace,
        "terrace_floor.png": np.dstack([255 * terrace_floor] * 3),
        "layout.png": np.where(
            np.hypot(x - 256, y - 256)[..., None] < 170, [255, 0, 0], [0, 0, 255]
        ),
    }


def render_photo_comparison() -> np.ndarray:
    """Return scikit-learn's photo of a pagoda with two holes, beside its completion."""
    photo = load_sample_image("china.jpg")
    mask = np.zeros(photo.shape[:2], np.uint8)
    cv2.circle(mask, (250, 200), 42, 255, cv2.FILLED)
    cv2.line(mask, (420, 60), (440, 330), 255, 36)
    damaged = np.where(mask[..., None], np.uint8([230, 40, 160]), photo)
    return np.hstack([damaged, npp_jax.complete(damaged, mask).image])


def main() -> None:
    page = (DOCS_DIRECTORY / "tasks.md").read_text().replace("\\\n", "")
    (DOCS_DIRECTORY / "gallery").mkdir(exist_ok=True)
    cv2.imwrite(str(DOCS_DIRECTORY / "gallery/pagoda.jpg"), render_photo_comparison()[..., ::-1])
    with tempfile.TemporaryDirectory() as directory:
        for name, rgb in make_inputs().items():
            cv2.imwrite(f"{directory}/{name}", rgb.clip(0, 255).astype(np.uint8)[..., ::-1])
        for flags, name in re.findall(r"    npp-jax (.*)\n\n!\[.*\]\((.*)\)", page):
            command = [sys.executable, "-m", "npp_jax.main", *shlex.split(flags)]
            subprocess.run([*command, "--report=report.png"], cwd=directory, check=True)
            report = cv2.imread(f"{directory}/report.png")
            scale = 340 / len(report)
            report = cv2.resize(report, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            cv2.imwrite(str(DOCS_DIRECTORY / name), report, [cv2.IMWRITE_JPEG_QUALITY, 82])
        subprocess.run([sys.executable, "-m", "npp_jax.demo", directory], check=True)
        comparison = cv2.imread(f"{directory}/demo_before_after.png")
        cv2.imwrite(str(DOCS_DIRECTORY / "gallery/before_after.jpg"), comparison)


if __name__ == "__main__":
    main()
