//! What an editor asks about a script: colours, completions, types and where names come from.
