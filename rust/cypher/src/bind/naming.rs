//! The names of result columns.

use super::Binder;
use crate::error::{Result, refuse};
use crate::syntax::{Expr, Kind, Name};

/// The name that lance-graph gives an item with no alias, where it can run the item at all.
fn lance_graph_name(expr: &Expr) -> Option<String> {
    match &expr.kind {
        Kind::Literal(_) | Kind::Parameter(_) => Some("expr".into()),
        Kind::Call(call) => {
            let (name, distinct) = (&call.name.text, if call.distinct { "DISTINCT " } else { "" });
            match call.arguments.as_slice() {
                _ if name == "vector_distance" || name == "vector_similarity" => Some("expr".into()),
                [] if name == "count" => Some("count(*)".into()),
                [only] => Some(format!("{name}({distinct}{})", plain_name(only)?)),
                _ => None,
            }
        }
        _ => plain_name(expr),
    }
}

fn plain_name(expr: &Expr) -> Option<String> {
    match &expr.kind {
        Kind::Variable(name) => Some(name.clone()),
        Kind::Property(of, name) => Some(format!("{}.{}", plain_name(of)?, name.text)),
        _ => None,
    }
}

impl Binder<'_> {
    /// An item is named by its alias, as lance-graph would name it, or else by its own text.
    pub(super) fn names(&self, items: &[(Expr, Option<Name>)], needs_aliases: bool) -> Result<Vec<String>> {
        let usual: Vec<_> = items
            .iter()
            .map(|(expr, alias)| alias.as_ref().map(|it| it.text.clone()).or_else(|| lance_graph_name(expr)))
            .collect();
        let uses = itertools::Itertools::counts(usual.iter().flatten());
        let mut names = ahash::AHashSet::new();
        let name = |((expr, alias), usual): (&(Expr, Option<Name>), &Option<String>)| {
            let is_named = alias.is_some() || matches!(expr.kind, Kind::Variable(_));
            if needs_aliases && !is_named {
                refuse!(at expr.span, "an expression in WITH needs a name; add AS");
            }
            let usual = usual.clone().filter(|name| is_named || uses[name] == 1);
            let name = usual.unwrap_or_else(|| self.context.statement.source(expr.span).into());
            if name.contains('\0') {
                refuse!(at expr.span, "a column's name cannot hold a NUL; rename it with AS");
            }
            if !names.insert(name.clone()) {
                refuse!(at alias.as_ref().map_or(expr.span, |it| it.span), "two columns are named `{name}`; rename one with AS");
            }
            Ok(name)
        };
        items.iter().zip(&usual).map(name).collect()
    }
}
