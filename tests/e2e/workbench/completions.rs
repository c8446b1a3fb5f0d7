//! Shell completions.

use std::process::Command;

use crate::rig::*;

#[test]
fn bash_completes_commands_and_their_values() {
    let dir = temp_dir();
    std::fs::write(dir.path().join("script"), pintle(&["completions", "bash"]).success()).unwrap();
    let complete = |words: &[&str]| {
        let call = r#"source ./script; COMP_WORDS=(pintle "$@") COMP_CWORD=$#
                      _pintle pintle "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[@]}""#;
        run(Command::new("bash").args(["-c", call, "bash"]).args(words).current_dir(dir.path())).success()
    };
    assert_eq!(complete(&["insp"]), "inspect\n");
    assert_eq!(complete(&["new", "--kind", ""]), "predicate controller\n");
}
