//! `pintle new`: makes a project.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::stdout::print;
use crate::workbench::{self, Kind, LANGUAGES, Language};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle new tier-changed --kind predicate
  pintle new greeter --kind controller
  pintle new greeter --kind controller --lang go")]
pub struct Args {
    /// Of the folder, the plugin and its component
    name: String,

    /// What the plugin is
    #[arg(long)]
    kind: Kind,

    /// What it is written in
    #[arg(long, value_name = "LANGUAGE", default_value = LANGUAGES[0].name(), value_parser = language_parser())]
    lang: &'static dyn Language,
}

fn language_parser() -> impl TypedValueParser<Value = &'static dyn Language> {
    PossibleValuesParser::new(LANGUAGES.iter().map(|language| language.name()))
        .map(|name| *LANGUAGES.iter().find(|language| language.name() == name).expect("it is a possible value"))
}

pub fn run(Args { name, kind, lang }: Args) -> anyhow::Result<()> {
    workbench::create(&name, kind, lang)?;
    let (main, test) = (lang.main_file(), lang.test_command());
    print(&format!("Made {name}, with its code in {main}. Next:\n\n  cd {name}\n  {test}\n  pintle dev\n"))
}
