/** Shades a tile with its material maps under one directional light. */

/** @typedef {Record<"tile" | "normal" | "roughness" | "occlusion", ImageData>} Material */

const AMBIENT = 0.2;
const DIFFUSE = 1.1;
/** In the units of the light's x and y. A low light brings out the relief. */
const LIGHT_HEIGHT = 0.4;
/** The reflectance of a dielectric at normal incidence. */
const SPECULAR = 0.04;
const GAMMA = 2.2;
const ENCODE_STEPS = 4095;
const DECODE_TABLE = Float32Array.from({ length: 256 }, (_, value) => (value / 255) ** GAMMA);
const ENCODE_TABLE = Uint8ClampedArray.from(
  { length: ENCODE_STEPS + 1 },
  (_, value) => 255 * (value / ENCODE_STEPS) ** (1 / GAMMA),
);

/** @param {number[]} vector */
function normalize(vector) {
  const length = Math.hypot(...vector);
  return vector.map((value) => value / length);
}

/**
 * Lambertian diffuse plus a GGX highlight, seen from the front.
 * @param {Material} material Maps of one size. Normals use the OpenGL convention, with y up.
 * @param {number} x The light's position, from -1 (left) to 1 (right).
 * @param {number} y The light's position, from -1 (top) to 1 (bottom).
 */
export function shadeMaterial({ tile, normal, roughness, occlusion }, x, y) {
  const [lightX, lightY, lightZ] = normalize([x, -y, LIGHT_HEIGHT]);
  const [halfX, halfY, halfZ] = normalize([lightX, lightY, lightZ + 1]);
  const output = new ImageData(tile.width, tile.height);
  const [colors, normals, pixels] = [tile.data, normal.data, output.data];
  const [roughnesses, occlusions] = [roughness.data, occlusion.data];
  for (let index = 0; index < pixels.length; index += 4) {
    const normalX = normals[index] / 127.5 - 1;
    const normalY = normals[index + 1] / 127.5 - 1;
    const normalZ = normals[index + 2] / 127.5 - 1;
    const incidence = Math.max(0, normalX * lightX + normalY * lightY + normalZ * lightZ);
    const alignment = Math.min(1, normalX * halfX + normalY * halfY + normalZ * halfZ);
    const alphaSquared = Math.max(0.2, roughnesses[index] / 255) ** 4;
    const distribution = alphaSquared / (alignment * alignment * (alphaSquared - 1) + 1) ** 2;
    const highlight = (SPECULAR * distribution * incidence) / 4;
    const irradiance = (AMBIENT * occlusions[index]) / 255 + DIFFUSE * incidence;
    for (let channel = index; channel < index + 3; channel++) {
      const radiance = Math.min(1, DECODE_TABLE[colors[channel]] * irradiance + highlight);
      pixels[channel] = ENCODE_TABLE[Math.round(radiance * ENCODE_STEPS)];
    }
    pixels[index + 3] = 255;
  }
  return output;
}
