//! What the planner sees in a condition: the variables that it reads, and how an index could serve it.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable};
use mmkg_fusion::{Similarity, as_call};

use crate::bind::{Predicate, QueryGraph};
use crate::expressions::{Compare, InList, Property, WordCondition};
use crate::value::Comparison;

/// An expression, and the variables that it reads. Nodes are numbered first, then edges.
#[derive(Clone)]
pub(super) struct Operand {
    pub expr: Expr,
    pub variables: Vec<usize>,
    /// Whether it reads other columns of the input rows.
    pub reads_input: bool,
}

impl Operand {
    fn new(expr: &Expr, graph: &QueryGraph) -> Self {
        let variable = |name: &String| {
            let edge =
                || graph.edges.iter().position(|edge| edge.fields().iter().any(|field| field.name() == name));
            graph
                .nodes
                .iter()
                .position(|node| node.column == *name)
                .or_else(|| Some(graph.nodes.len() + edge()?))
        };
        let found: Vec<_> = expr.column_refs().into_iter().map(|column| variable(&column.name)).collect();
        let mut variables: Vec<_> = found.iter().flatten().copied().collect();
        variables.sort_unstable();
        variables.dedup();
        Self { expr: expr.clone(), variables, reads_input: found.contains(&None) }
    }

    /// Whether it reads nothing but variables that pass a test.
    pub fn is_within(&self, is_inside: impl Fn(usize) -> bool) -> bool {
        !self.reads_input && self.variables.iter().all(|&variable| is_inside(variable))
    }

    /// The property that it is, if it is a stored one of a node or an edge.
    pub fn as_property(&self) -> Option<&Property> {
        match as_call::<Property>(&self.expr)? {
            (property, [Expr::Column(_)]) if self.variables.len() == 1 => Some(property),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relation {
    /// The two are equal as index keys.
    Equal,
    NotEqual,
    /// The first is an item of the second.
    In,
    /// The first is at most the second, and perhaps less. Both are numbers, or both times.
    AtMost,
    /// The first has some of the words of the second, as far as [`WordCondition`] says.
    Words,
}

#[derive(Clone)]
pub(super) struct Condition {
    pub whole: Operand,
    pub relation: Option<(Relation, [Operand; 2])>,
    pub is_costly: bool,
    pub is_implied: bool,
    /// The share of rows that it is expected to keep.
    pub selectivity: f64,
}

impl Condition {
    pub fn new(predicate: &Predicate, graph: &QueryGraph, schema: &DFSchema) -> Self {
        let Predicate { ref expr, is_costly, is_implied } = *predicate;
        let relation = relation(expr, schema);
        let relation =
            relation.map(|(relation, sides)| (relation, sides.map(|side| Operand::new(side, graph))));
        Self { whole: Operand::new(expr, graph), relation, is_costly, is_implied, selectivity: 1.0 }
    }

    /// The work of testing one row.
    pub fn cost(&self) -> f64 {
        match &self.relation {
            _ if self.is_costly => 40.0,
            Some((_, sides)) if sides.iter().all(|side| matches!(side.expr, Expr::Column(_))) => 0.7,
            _ => 5.0,
        }
    }

    /// Whether it must stay a filter of its own, for `similarity_scan` to find.
    pub fn compares_vectors(&self) -> bool {
        self.is_costly
            && self.whole.expr.exists(|part| Ok(as_call::<Similarity>(part).is_some())).unwrap_or(true)
    }

    /// The property of `node` that it fixes, and the key or the list of keys.
    pub fn as_lookup(&self, node: usize) -> Option<(&Property, &Operand)> {
        let (relation, [left, right]) = self.relation.as_ref()?;
        let orders = match relation {
            Relation::Equal => &[(left, right), (right, left)][..],
            Relation::In => &[(left, right)],
            Relation::Words if left.variables == [node] && !right.variables.contains(&node) => {
                return Some((WordCondition::of(&self.whole.expr)?.property, right));
            }
            _ => return None,
        };
        orders.iter().find_map(|&(stored, key)| {
            let property = stored
                .as_property()
                .filter(|_| stored.variables == [node] && !key.variables.contains(&node))?;
            Some((property, key))
        })
    }
}

fn relation<'e>(expr: &'e Expr, schema: &DFSchema) -> Option<(Relation, [&'e Expr; 2])> {
    if let Some(WordCondition { element, words, .. }) = WordCondition::of(expr) {
        return Some((Relation::Words, [element, words]));
    }
    if let Some((_, [value, list])) = as_call::<InList>(expr) {
        return Some((Relation::In, [value, list]));
    }
    let (compare, [left, right]) = as_call::<Compare>(expr)? else { return None };
    // A float that is rounded to meet a `float32` does not keep its place in a sorted order.
    let is_ordered = compare.narrow[0] == compare.narrow[1]
        && left.get_type(schema).is_ok_and(|it| it.is_numeric() || it.is_temporal());
    match compare.comparison {
        Comparison::Equal => compare.keyed.then_some((Relation::Equal, [left, right])),
        Comparison::NotEqual => Some((Relation::NotEqual, [left, right])),
        Comparison::Less | Comparison::LessOrEqual => is_ordered.then_some((Relation::AtMost, [left, right])),
        Comparison::Greater | Comparison::GreaterOrEqual => {
            is_ordered.then_some((Relation::AtMost, [right, left]))
        }
    }
}
