//! Mistakes that Go's parser finds and the library's does not.

use gotmpl::parse::{Expr, ListNode, Node, Parser, PipeNode};

use super::functions;

pub const BUILT_IN: [&str; 19] = [
    "and", "call", "eq", "ge", "gt", "html", "index", "js", "le", "len", "lt", "ne", "not", "or", "print", "printf",
    "println", "slice", "urlquery",
];

type Verdict = Result<(), String>;

/// The library takes the end of the text for a missing `end`, and a stray `end` or `else` for the end
/// of the text. Either way, an action put after the text does not come last at the top level.
pub fn blocks(text: &str) -> Verdict {
    let marked = [text, "\n{{0}}"].concat();
    let parsed = Parser::new(&marked, "{{", "}}").and_then(Parser::parse);
    match parsed.ok().and_then(|(mut body, _)| body.nodes.pop()) {
        Some(Node::Action(last)) if last.pos.offset > text.len() => Ok(()),
        _ => Err("an {{ end }} is missing, or an {{ end }} or {{ else }} has no block".into()),
    }
}

/// The library notices an unknown function or template only on reaching it, which may be on the day
/// that a cluster first becomes ready.
pub fn names(template: &gotmpl::Template) -> Verdict {
    let mut bodies = template.templates().into_iter().filter_map(|name| template.lookup(name));
    bodies.try_for_each(|body| list(template, body))
}

fn list(template: &gotmpl::Template, body: &ListNode) -> Verdict {
    body.nodes.iter().try_for_each(|node| match node {
        Node::Action(action) => pipe(&action.pipe),
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
            pipe(&branch.pipe)?;
            list(template, &branch.body)?;
            branch.else_body.iter().try_for_each(|body| list(template, body))
        }
        Node::Template(call) if template.lookup(&call.name).is_none() => {
            Err(format!("line {}: template {:?} not defined", call.pos.line, call.name))
        }
        Node::Template(call) => call.pipe.iter().try_for_each(pipe),
        Node::List(body) => list(template, body),
        Node::Define(definition) => list(template, &definition.body),
        Node::Text(_) | Node::Break(_) | Node::Continue(_) => Ok(()),
    })
}

fn pipe(pipe: &PipeNode) -> Verdict {
    pipe.commands.iter().flat_map(|command| &command.args).try_for_each(expression)
}

fn expression(argument: &Expr) -> Verdict {
    match argument {
        Expr::Identifier(at, name) if !BUILT_IN.contains(&name.as_str()) && !functions::exists(name) => {
            Err(format!("line {}: function {name:?} not defined", at.line))
        }
        Expr::Pipe(_, inner) => pipe(inner),
        Expr::Chain(_, inner, _) => expression(inner),
        _ => Ok(()),
    }
}
