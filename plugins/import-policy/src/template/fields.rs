//! Which parts of its objects a template can reach. Only those are read, so a large object costs
//! little unless the template asks for what is large in it, and a change of any other part wakes nothing.

use std::collections::BTreeMap;

use gotmpl::parse::{Expr, ListNode, Node, PipeNode};

/// The parts of a value that are needed.
#[derive(Debug, PartialEq)]
pub enum Fields {
    All,
    Only(BTreeMap<String, Fields>),
}

impl Fields {
    /// Whatever a variable, a block or another template gets comes from a pipeline, whose fields
    /// count whole. So only paths from the root need following.
    pub fn reached_by(template: &gotmpl::Template) -> Self {
        let Some(body) = template.lookup(template.name()) else { return Self::All };
        let mut fields = Self::Only(BTreeMap::new());
        fields.add_list(body, true);
        fields
    }

    /// What is needed of one field, if anything.
    pub fn get(&self, name: &str) -> Option<&Self> {
        match self {
            Self::All => Some(self),
            Self::Only(fields) => fields.get(name),
        }
    }

    fn add_list(&mut self, body: &ListNode, dot_is_root: bool) {
        for node in &body.nodes {
            match node {
                Node::Action(action) => self.add_pipe(&action.pipe, dot_is_root),
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    self.add_pipe(&branch.pipe, dot_is_root);
                    self.add_list(&branch.body, dot_is_root && matches!(node, Node::If(_)));
                    branch.else_body.iter().for_each(|body| self.add_list(body, dot_is_root));
                }
                Node::Template(call) => call.pipe.iter().for_each(|pipe| self.add_pipe(pipe, dot_is_root)),
                Node::List(body) => self.add_list(body, dot_is_root),
                Node::Define(_) | Node::Text(_) | Node::Break(_) | Node::Continue(_) => {}
            }
        }
    }

    fn add_pipe(&mut self, pipe: &PipeNode, dot_is_root: bool) {
        for command in &pipe.commands {
            match entry_asked_for(&command.args, dot_is_root) {
                Some(path) => self.add_path(&path),
                None => command.args.iter().for_each(|argument| self.add_expression(argument, dot_is_root)),
            }
        }
    }

    fn add_expression(&mut self, expression: &Expr, dot_is_root: bool) {
        match expression {
            Expr::Dot(_) if dot_is_root => *self = Self::All,
            Expr::Field(_, path) if dot_is_root => self.add_path(path),
            Expr::Variable(_, name, path) if name.as_str() == "$" => self.add_path(path),
            Expr::Pipe(_, inner) => self.add_pipe(inner, dot_is_root),
            Expr::Chain(_, inner, _) => self.add_expression(inner, dot_is_root),
            _ => {}
        }
    }

    fn add_path(&mut self, path: &[impl ToString]) {
        let Self::Only(fields) = self else { return };
        match path.split_first() {
            Some((name, rest)) => fields.entry(name.to_string()).or_insert(Self::Only(BTreeMap::new())).add_path(rest),
            None => *self = Self::All,
        }
    }
}

/// The path of the one entry that a call such as `hasKey .source.data "server"` needs of its map.
fn entry_asked_for(call: &[Expr], dot_is_root: bool) -> Option<Vec<&str>> {
    let [Expr::Identifier(_, function), map, Expr::String(_, key)] = call else { return None };
    let path = match map {
        Expr::Field(_, path) if dot_is_root => path,
        Expr::Variable(_, name, path) if name.as_str() == "$" => path,
        _ => return None,
    };
    let entry = path.iter().map(|name| name.as_str()).chain([&**key]);
    ["get", "hasKey"].contains(&function.as_str()).then(|| entry.collect())
}
