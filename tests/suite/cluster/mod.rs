//! A scheduler and its workers as real processes on loopback, against one process.

#[cfg(feature = "cluster")]
mod answers;
#[cfg(feature = "cluster")]
mod faults;
#[cfg(feature = "cluster")]
mod processes;

#[cfg(not(feature = "cluster"))]
#[test]
fn a_build_without_the_feature_says_so() {
    for call in [&["run", "-e", "1", "--cluster", "df://127.0.0.1:1"][..], &["cluster", "scheduler"]] {
        let ran = crate::cli::Folder::with(&[]).iql(call);
        assert!(ran.status == 2 && ran.err.contains("without the feature `cluster`"), "{ran:?}");
    }
}
