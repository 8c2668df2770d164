//! `iql ui`, in a browser.
