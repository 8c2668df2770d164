//! What the explorer asks of a session.
