/** The entry point. Each module binds its own controls when it is imported. */
import "./export.js";
import "./history.js";
import "./retexture.js";
import "./seamless-tile.js";
import "./shortcuts.js";
import { restoreSession } from "./documents.js";
import { enqueue } from "./queue.js";

enqueue(restoreSession);
