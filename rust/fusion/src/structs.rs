//! A node reaches a function as a struct that is built from its columns, payloads and all.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::functions::core::named_struct::NamedStructFunc;
use datafusion::logical_expr::Expr;

use crate::as_call;

/// Replaces each field that is taken from a struct just built with the field's own value.
pub(crate) fn without_structs(expr: Expr) -> Result<Expr> {
    let own_value = |part: &Expr| {
        let (_, [node, name]) = as_call::<GetFieldFunc>(part)? else { return None };
        let mut fields = as_call::<NamedStructFunc>(node)?.1.chunks_exact(2);
        Some(fields.find(|field| field[0] == *name)?[1].clone())
    };
    Ok(expr.transform_up(|part| Ok(own_value(&part).map_or(Transformed::no(part), Transformed::yes)))?.data)
}
