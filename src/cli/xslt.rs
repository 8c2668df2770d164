//! `iql xslt`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use iql::xml::{self, Stylesheet};
use iql::{Control, Permitted};

use super::run::parameter;
use super::runner::new_session;
use super::{Result, Stop, terminal};

#[derive(Args)]
pub struct Xslt {
    /// An XSLT 1.0 stylesheet; it may read what is under its own folder
    stylesheet: String,
    /// The document; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Give a text to one of the stylesheet's parameters
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
    /// Let the stylesheet read what is under this folder or URL too
    #[arg(long, value_name = "FOLDER")]
    allow: Vec<String>,
}

impl Xslt {
    pub fn execute(self) -> Result {
        let (here, control) = (Path::new(""), Control::default());
        let url = iql::locate(here, &self.stylesheet).map_err(Stop::Fault)?;
        let allowed = self.allow.iter().map(|folder| iql::locate_folder(here, folder).map_err(Stop::Fault));
        let allowed = allowed.collect::<Result<Vec<_>>>()?;
        let folder = Path::new(&self.stylesheet).parent().filter(|_| url.scheme() == "file").unwrap_or(here);
        let files = Permitted::new(folder, &allowed, Some(url.clone()), ["--allow ", ""], control.clone());
        let stylesheet = Stylesheet::load(url, Arc::new(files)).map_err(stop)?;
        let parameters: Vec<_> = self.parameters.iter().rev().map(|(name, value)| (&**name, &**value)).collect();
        stylesheet.expect_parameters(&parameters.iter().map(|(name, _)| *name).collect::<Vec<_>>()).map_err(stop)?;

        let (name, bytes) = self.document()?;
        let text = xml::decode(&bytes).map_err(|error| Stop::Fault(format!("cannot read {name}: {error}")))?;
        let output = stylesheet.transform(&text, &parameters, &control).map_err(|error| stop(error.in_file(&name)))?;
        output.messages.iter().for_each(|message| terminal::tell_note(message));
        let mut out = io::stdout();
        out.write_all(&output.bytes().map_err(stop)?).and_then(|()| out.flush()).map_err(Stop::of_output)
    }

    /// Its name and its bytes.
    fn document(&self) -> Result<(String, Vec<u8>)> {
        // Enough for the longest text that is parsed to be refused there.
        const MAX_BYTES: u64 = (2 << 30) + 4;
        let (mut bytes, is_piped) = (Vec::new(), self.file == Path::new("-"));
        let read = match is_piped {
            true => io::stdin().take(MAX_BYTES).read_to_end(&mut bytes),
            false => std::fs::File::open(&self.file).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)),
        };
        read.map_err(|error| Stop::cannot("read", &self.file, &error))?;
        Ok((if is_piped { "<stdin>".into() } else { self.file.display().to_string() }, bytes))
    }
}

fn stop(error: xml::Error) -> Stop {
    let shown = new_session(iql::Options::default()).map(|mut session| match session.xml_diagnostic(&error) {
        Some(diagnostic) => Stop::for_errors(&[diagnostic], &session),
        None => Stop::Fault(error.to_string()),
    });
    shown.unwrap_or_else(|stop| stop)
}
