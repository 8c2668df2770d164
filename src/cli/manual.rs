//! `iql completions` and `iql man`, both made from the definitions of the commands.

use std::io;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::terminal::put;
use super::{Arguments, Result, Stop};

pub fn completions(shell: Shell) -> Result {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "iql", &mut script);
    put(&script)
}

/// One page, with a section for each command.
pub fn man() -> Result {
    let mut iql = Arguments::command().disable_help_subcommand(true);
    iql.build();
    put(page(&iql).map_err(Stop::of_output)?.as_bytes())
}

fn page(iql: &clap::Command) -> io::Result<String> {
    let (man, mut top) = (Man::new(iql.clone()), Vec::new());
    man.render_title(&mut top)?;
    man.render_name_section(&mut top)?;
    man.render_synopsis_section(&mut top)?;
    man.render_description_section(&mut top)?;
    man.render_options_section(&mut top)?;
    let mut page = String::from_utf8_lossy(&top).into_owned();
    for command in iql.get_subcommands() {
        add_command(&mut page, command)?;
    }
    // What follows the options in `--help` is laid out already.
    let examples = iql.get_after_help().map(ToString::to_string).unwrap_or_default().replace('-', "\\-");
    Ok(format!("{page}.SH EXAMPLES\n.nf\n{}\n.fi\n", examples.trim_start_matches("Examples:\n")))
}

fn add_command(page: &mut String, command: &clap::Command) -> io::Result<()> {
    let (man, mut sections) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut sections)?;
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    *page += &format!(".SH \"{}\"\n", command.get_bin_name().unwrap_or_default().to_uppercase());
    // The sections of the command's own page become paragraphs.
    for line in String::from_utf8_lossy(&sections).lines() {
        page.extend([if line.starts_with(".SH") { ".PP" } else { line }, "\n"]);
    }
    command.get_subcommands().try_for_each(|inner| add_command(page, inner))
}
