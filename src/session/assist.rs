//! What a session knows of names, for an editor.
