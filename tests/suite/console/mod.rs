//! The server's console, in a browser.
