//! `pintle completions`: a script that teaches a shell the subcommands and their flags.

use clap_complete::Shell;

use super::stdout::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle completions bash > ~/.local/share/bash-completion/completions/pintle
  pintle completions zsh > \"${fpath[1]}/_pintle\"
  pintle completions fish > ~/.config/fish/completions/pintle.fish")]
pub struct Args {
    shell: Shell,
}

pub fn run(Args { shell }: Args, mut cli: clap::Command) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "pintle", &mut script);
    print(&String::from_utf8(script)?)
}
