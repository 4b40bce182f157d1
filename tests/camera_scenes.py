"""Photos of a textured plane through a known pinhole camera, and the errors of a rectification."""

from typing import NamedTuple

import cv2
import numpy as np
from scenes import add_sensor_noise, make_coordinates, render_motif
from scipy.spatial.transform import Rotation

from npp_jax.geometry.homography import compute_jacobians, transform_points
from npp_jax.imaging.masks import sample_mask_points

_RANDOM_TABLE = np.random.default_rng(0).uniform(size=(256, 256))
_GRAVEL = cv2.GaussianBlur(_RANDOM_TABLE - 0.5, (0, 0), 1.2)


class Scene(NamedTuple):
    image: np.ndarray
    mask: np.ndarray  # The plane.
    to_image: np.ndarray  # (3, 3) from the plane's (u, v), in meters.

    def project_rectangle(self, left, top, width, height):
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width, height) + (left, top)
        return transform_points(self.to_image, corners)


def look_up(table, column, row):
    return table[np.floor(row).astype(int) % 256, np.floor(column).astype(int) % 256]


def render_blocks(u, v, width, height, stagger=0.0, joint=0.02):
    """Rectangles of random brightness. Each row is shifted at random, by up to `stagger` blocks."""
    row = v / height
    column = u / width + stagger * look_up(_RANDOM_TABLE, 0 * row, row)
    is_joint = (row % 1 < joint / height) | (column % 1 < joint / width)
    level = np.where(is_joint, 0.2, 0.6 + 0.25 * look_up(_RANDOM_TABLE, column, row))
    return level[..., None] * np.array([1, 0.8, 0.6])


MATERIALS = {
    "tiles": lambda u, v: render_blocks(u, v, 0.4, 0.4),
    "boards": lambda u, v: render_blocks(u, v, 1.7, 0.17, stagger=1),
    "gravel": lambda u, v: (0.5 + 2 * look_up(_GRAVEL, 60 * u, 60 * v))[..., None] * np.ones(3),
    "motif": lambda u, v: render_motif(u / 0.45, v / 0.45),
}


def render_floor(material, pitch, yaw, roll=0, focal_length=0.8, shape=(360, 480), has_walls=True):
    """Render the floor of a paneled room from 2 m above it, looking at the origin.

    Angles are in degrees, and a `pitch` of 90 looks straight down. `focal_length` is in widths.
    """
    # From the camera to the room, whose z points down.
    rotation = Rotation.from_euler("ZXZ", [yaw, 90 - pitch, roll], degrees=True).as_matrix()

    position = -rotation[:, 2] * 2 / rotation[2, 2]
    focal_length, (height, width) = focal_length * shape[1], shape
    intrinsics = np.array(
        [[focal_length, 0, (width - 1) / 2], [0, focal_length, (height - 1) / 2], [0, 0, 1]]
    )
    x, y = (make_coordinates((2 * height, 2 * width)) - 0.5) / 2
    rays = np.dstack([x, y, np.ones_like(x)]) @ (rotation @ np.linalg.inv(intrinsics)).T
    distance = -position[2] / np.maximum(rays[..., 2], 1e-3)
    colors = MATERIALS[material](*np.moveaxis(position + distance[..., None] * rays, -1, 0)[:2])
    is_floor = rays[..., 2] > 1e-3
    colors[~is_floor] = 0.9
    for axis, offset in ((1, -1.2), (0, -2.6), (0, 2.6)) if has_walls else ():
        wall_distance = (offset - position[axis]) / (rays[..., axis] + 1e-9)
        is_wall = (wall_distance > 0) & (wall_distance < distance)
        points = position + wall_distance[is_wall, None] * rays[is_wall]
        colors[is_wall] = render_blocks(points[:, 1 - axis], points[:, 2], 0.7, 0.5)[:, ::-1]
        distance, is_floor = np.where(is_wall, wall_distance, distance), is_floor & ~is_wall
    image = add_sensor_noise(cv2.resize(colors, shape[::-1], interpolation=cv2.INTER_AREA))
    to_image = intrinsics @ rotation.T @ np.c_[np.eye(3, 2), -position]
    return Scene(image, is_floor[::2, ::2] & is_floor[1::2, 1::2], to_image)


def measure_errors(scene, homography, period=90):
    """Return the angle and aspect errors of squares of the plane, each a median over the mask.

    The angle, in degrees, is the larger of the two sides' deviations from a multiple of `period`.
    The aspect error is relative. Both are infinite if `homography` mirrors the plane.
    """
    points = transform_points(np.linalg.inv(scene.to_image), sample_mask_points(scene.mask, 200))
    jacobians = compute_jacobians(homography @ scene.to_image, points)
    if np.median(np.linalg.det(jacobians)) < 0:
        return np.inf, np.inf
    angles = np.degrees(np.arctan2(jacobians[:, 1], jacobians[:, 0]))
    angles -= period * np.rint(angles / period)
    lengths = np.linalg.norm(jacobians, axis=1)
    return np.median(np.abs(angles).max(1)), np.median(lengths.max(1) / lengths.min(1)) - 1
