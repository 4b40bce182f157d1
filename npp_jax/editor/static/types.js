/**
 * Points are (x, y) in full-size image pixels, with the top left corner of the image at (0, 0).
 * A box is [left, top, right, bottom].
 *
 * @typedef {[number, number]} Point
 * @typedef {[number, number, number, number]} Box
 * @typedef {CanvasRenderingContext2D | OffscreenCanvasRenderingContext2D} Context
 * @typedef {"selection" | "source"} MaskName
 * @typedef {"image" | "original" | MaskName} LayerName
 * @typedef {"brush" | "eraser" | "lasso" | "rectangle" | "object" | "source" | "pan"} ToolName
 */

/**
 * @typedef {object} ImageDocument
 * @property {string} id
 * @property {string} name
 * @property {number} width
 * @property {number} height
 * @property {number} original_width
 * @property {number} original_height
 * @property {number} revision
 * @property {Record<"image" | MaskName, Box | null> | null} changes What the request
 *   changed, or null if that is unknown.
 * @property {Box | null} selection_box
 * @property {Box | null} source_box
 * @property {string | null} undo_label
 * @property {string | null} redo_label
 * @property {boolean} is_edited
 * @property {{index: number, count: number} | null} variant
 * @property {{image: string[], layer: string[]}} formats
 * @property {string} message
 */

/**
 * @typedef {object} StoredDocument
 * @property {string} id
 * @property {string} name
 * @property {string} modified
 * @property {number} size_bytes
 * @property {number} edit_count
 * @property {string | null} error Why it cannot be opened.
 */

/**
 * @typedef {object} ServerState
 * @property {StoredDocument[]} documents
 * @property {string | null} current
 * @property {number} upload_limit
 * @property {string[]} accept
 * @property {string} storage_directory
 */

/**
 * @template Result
 * @typedef {object} Job
 * @property {"running" | "done" | "failed" | "cancelled"} status
 * @property {string} stage
 * @property {number | null} fraction
 * @property {string} [error]
 * @property {ImageDocument} [document]
 * @property {Result} result
 */

/**
 * @typedef {object} Shape A mask change that the page draws until the server's tiles include it.
 * @property {MaskName} mask
 * @property {"stroke" | "polygon"} kind
 * @property {"add" | "subtract"} mode
 * @property {Point[]} points
 * @property {number} [radius] Of a stroke.
 */

/**
 * @typedef {object} Gesture The handlers of one drag.
 * @property {(point: Point) => void} move
 * @property {() => void} finish
 * @property {() => void} cancel
 */

export {};
