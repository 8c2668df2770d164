//! Has a cluster do a session's work on files.

use super::Session;
use crate::engine::cluster::{Client, Cluster};

impl Session {
    /// From now on, the cluster's workers read the files and do as much of each query as they can.
    /// It fails if the scheduler cannot be reached.
    pub fn use_cluster(&mut self, cluster: Cluster) -> Result<(), String> {
        self.engine.cluster = Some(Client::connect(cluster, self.control.clone())?);
        // An index would bring a view's rows into this process.
        self.uses_index = false;
        Ok(())
    }

    pub(super) fn share_sources(&mut self) {
        self.engine.share_sources(|| {
            let shared = self.opened.iter().filter_map(|opened| Some((opened, opened.source.recipe(&opened.request)?)));
            shared.flat_map(|(opened, recipe)| opened.rows.iter().map(move |id| (*id, recipe.clone()))).collect()
        });
    }
}
