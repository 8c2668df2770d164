//! `iql ui`.

#[derive(clap::Args)]
pub struct Ui {}

impl Ui {
    pub fn execute(self) -> super::Result {
        Err(super::Stop::WrongCall)
    }
}
