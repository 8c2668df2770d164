//! The pages of the console, which `server::console` serves.

use super::Asset;

pub const ASSETS: &[Asset] = assets![
    "console/builders.js",
    "console/controls.js",
    "console/definition.js",
    "console/editor.js",
    "console/graph.js",
    "console/lists.js",
    "console/main.js",
    "console/messages.js",
    "console/monitor.js",
    "console/new.js",
    "console/parked.js",
    "console/parts.js",
    "console/server.js",
    "console/settings.js",
    "console/style.css",
    "console/terms.js",
    "console/trial.js",
    "console/visit.js",
    "console/workbench.js",
];
