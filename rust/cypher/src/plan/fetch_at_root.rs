//! Hands the payloads that a query returns to the operator that need not copy them.
//!
//! ```text
//! Projection: t, fetch(m) AS b    =>    Projection: t, b
//!                                         FetchPayloads of b_row AS b
//!                                           Projection: t, m AS b_row
//! ```

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use crate::expressions::Property;
use crate::operators::{Estimate, Fetch, FlatMap};
use mmkg_fusion::as_call;

pub(super) fn rewrite(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Projection(root) = &plan else { return Ok(Transformed::no(plan)) };
    let (mut below, mut properties, mut rows, mut payloads) = (vec![], vec![], vec![], vec![]);
    for (expr, field) in root.expr.iter().zip(root.schema.fields()) {
        match as_call::<Property>(expr) {
            Some((property, [element])) if property.is_payload() => {
                let row = format!("{}_row", field.name());
                below.push(element.clone().alias(&row));
                properties.push(property.clone());
                rows.push(Expr::Column(Column::new_unqualified(row)));
                payloads.push(Field::new(field.name(), DataType::LargeBinary, true));
            }
            _ => below.push(expr.clone()),
        }
    }
    if properties.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let below = LogicalPlan::Projection(Projection::try_new(below, root.input.clone())?);
    let fetched =
        FlatMap::plan(below, Arc::new(Fetch(properties)), rows, payloads, Estimate::of_fanout(1.0))?;
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::new_from_schema(
        Arc::new(fetched),
        root.schema.clone(),
    ))))
}
