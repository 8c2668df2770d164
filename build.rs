use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=grammar");
    // The processes of a cluster compare this, since they have to read each other's plans alike.
    if std::env::var_os("CARGO_FEATURE_CLUSTER").is_some() {
        let mut hasher = DefaultHasher::new();
        hash_sources(Path::new("src"), &mut hasher)?;
        println!("cargo::rerun-if-changed=src\ncargo::rustc-env=IQL_SOURCE_HASH={:08x}", hasher.finish() as u32);
    }
    lalrpop::Configuration::new().set_in_dir("grammar").set_out_dir(std::env::var("OUT_DIR")?).process()
}

fn hash_sources(path: &Path, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    if path.extension().is_some_and(|extension| extension == "rs") {
        std::fs::read_to_string(path)?.lines().for_each(|line| line.hash(hasher));
    } else if path.is_dir() {
        let mut paths = path.read_dir()?.map(|entry| entry.map(|it| it.path())).collect::<Result<Vec<_>, _>>()?;
        paths.sort();
        paths.iter().try_for_each(|path| hash_sources(path, hasher))?;
    }
    Ok(())
}
