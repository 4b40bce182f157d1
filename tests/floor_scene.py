"""A floor under a pinhole camera of known pose, with a known cast shadow and falloff."""

from typing import NamedTuple

import cv2
import numpy as np
import scenes

TILE_SIDE = 0.4  # In meters. The camera is 1.6 meters above the floor.
_SUPERSAMPLING = 3


class FloorScene(NamedTuple):
    image: np.ndarray
    region: np.ndarray
    homography: np.ndarray  # From pixels to meters on the floor, unmirrored.
    shading: np.ndarray

    def project(self, floor_points):
        points = np.asarray(floor_points, float)[None]
        return cv2.perspectiveTransform(points, np.linalg.inv(self.homography))[0]


def render_tiles(x, y):
    """Red tiles that each have their own brightness, with light joints."""
    u, v = x / TILE_SIDE, y / TILE_SIDE
    brightness = np.random.default_rng(0).uniform(0.92, 1.08, (64, 64))
    tiles = brightness[np.floor(v).astype(int) % 64, np.floor(u).astype(int) % 64]
    is_joint = (u % 1 < 0.08) | (v % 1 < 0.08)
    return np.where(is_joint[..., None], 0.85, tiles[..., None] * np.array([0.65, 0.3, 0.2]))


def render_checkerboard(x, y):
    is_black = (np.floor(x / TILE_SIDE) + np.floor(y / TILE_SIDE)) % 2
    return np.where(is_black[..., None], 0.15, np.full(3, 0.85))


def render_concrete(x, y):
    return np.full((*x.shape, 3), 0.6)


def render_floor(render_material=render_tiles, shape=(300, 400), pitch=35, yaw=20, max_distance=9):
    """Render the floor up to `max_distance` meters away. The angles are in degrees."""
    focal_length, center = 0.8 * shape[1], (np.array(shape[::-1]) - 1) / 2
    to_rays = np.array([[1, 0, -center[0]], [0, 1, -center[1]], [0, 0, focal_length]])
    (cos_pitch, cos_yaw), (sin_pitch, sin_yaw) = (
        f(np.radians([pitch, yaw])) for f in (np.cos, np.sin)
    )
    level = np.array(
        [[1.6, 0, 0], [0, 1.6 * sin_pitch, -1.6 * cos_pitch], [0, cos_pitch, sin_pitch]]
    )
    turn = np.array([[cos_yaw, -sin_yaw, 0], [sin_yaw, cos_yaw, 0], [0, 0, 1]])
    homography = turn @ level @ to_rays

    pixels = scenes.make_coordinates(np.multiply(shape, _SUPERSAMPLING))
    rays = np.dstack([*(pixels + 0.5) / _SUPERSAMPLING - 0.5, np.ones(pixels.shape[1:])])
    x, y, inverse_depth = np.moveaxis(rays @ homography.T, -1, 0)
    x, y = (axis / np.maximum(inverse_depth, 1e-3) for axis in (x, y))
    is_floor = np.hypot(x, y) < max_distance
    is_shadow = np.hypot(x - 1.3, (y + 2.3) / 1.3) < 0.5
    shading = np.where(is_shadow, 0.45, 1) / (1 + 0.04 * np.hypot(x, y).clip(0, max_distance))
    colors = np.where(
        is_floor[..., None], render_material(x, y) * shading[..., None], [0.6, 0.7, 0.9]
    )
    colors, coverage, shading = (
        cv2.resize(array.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)
        for array in (colors, is_floor, shading)
    )
    return FloorScene(scenes.add_sensor_noise(colors), coverage > 0.999, homography, shading)
