//! A webhook, as a plugin describes it.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{KindPattern, KindRef, manifest::is_label};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    #[serde(rename = "type")]
    pub role: HookRole,
    pub kind: KindPattern,
    /// The version that a converter gives.
    #[serde(default)]
    pub to: SmolStr,
    #[serde(default)]
    pub callback: SmolStr,
}

/// In the order in which the API server calls them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HookRole {
    Convert,
    Mutate,
    Validate,
}

impl HookRole {
    pub const ADMISSION: [Self; 2] = [Self::Mutate, Self::Validate];

    pub fn name(self) -> &'static str {
        match self {
            Self::Convert => "convert",
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

impl fmt::Display for HookRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Hook {
    /// Its parts go into the webhook configurations, where one bad entry would hold up every plugin's.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let KindPattern { group, version, kind } = &self.kind;
        let is_exact = group != "*" && kind != "*" && is_label(version) && is_label(&self.to);
        match self.role {
            _ if kind.is_empty() || !(version.is_empty() || is_label(version)) => Err("its kind is no kind"),
            _ if group == "*" && kind != "*" => Err("a kind of any group must be * too"),
            HookRole::Convert if !is_exact => Err("to convert, name one kind, its version, and the version `to`"),
            HookRole::Mutate | HookRole::Validate if !self.to.is_empty() => Err("`to` goes only with convert"),
            _ => Ok(()),
        }
    }
}

/// `validate Widget.example.com v1`, or `convert Widget.example.com v1 to v2`.
impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.role, KindRef::new(&self.kind.group, "", &self.kind.kind))?;
        [(" ", &self.kind.version), (" to ", &self.to)]
            .into_iter()
            .filter(|(_, version)| !version.is_empty())
            .try_for_each(|(word, version)| write!(f, "{word}{version}"))
    }
}
