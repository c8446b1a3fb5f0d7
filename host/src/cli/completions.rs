//! `pintle completions`: a script that teaches a shell the subcommands and their flags.

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle completions bash > ~/.local/share/bash-completion/completions/pintle
  pintle completions zsh > \"${fpath[1]}/_pintle\"
  pintle completions fish > ~/.config/fish/completions/pintle.fish")]
pub struct Args {
    shell: Shell,
}

pub fn run(Args { shell }: Args) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::Cli::command(), "pintle", &mut script);
    super::print(&String::from_utf8(script)?)
}
