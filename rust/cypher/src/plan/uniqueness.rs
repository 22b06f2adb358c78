//! No edge is matched twice in one MATCH. This finds the pairs for which that needs testing.

use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::conditions::{Condition, Relation};
use crate::bind::{Edge, QueryGraph};
use crate::storage::{ElementSet, End, Step};

/// For each edge, the others that could match the same stored edge.
pub(super) fn rivals(graph: &QueryGraph, conditions: &[Condition]) -> Result<Vec<Vec<usize>>> {
    let unequal = conditions.iter().filter_map(|condition| match condition.relation.as_ref()? {
        (Relation::NotEqual, sides) if sides.iter().all(|side| matches!(side.expr, Expr::Column(_))) => {
            Some(condition.whole.variables.as_slice())
        }
        _ => None,
    });
    let unequal = unequal.collect_vec();
    let mut rivals = vec![vec![]; graph.edges.len()];
    for ((at, edge), (other_at, other)) in graph.edges.iter().enumerate().tuple_combinations() {
        if edge.clause.is_none() || edge.clause != other.clause {
            continue;
        }
        for (step, other_step) in edge.adjacency.steps.iter().cartesian_product(&other.adjacency.steps) {
            if may_coincide([(edge, step), (other, other_step)], &unequal)? {
                rivals[at].push(other_at);
                rivals[other_at].push(at);
                break;
            }
        }
    }
    Ok(rivals)
}

fn are_apart(a: &ElementSet, b: &ElementSet) -> bool {
    a.parts.iter().cartesian_product(&b.parts).all(|(a, b)| a.excludes(b))
}

/// The same edge has the same nodes at its ends, which labels, `a <> b` or a lack of loops may rule out.
fn may_coincide(hops: [(&Edge, &Step); 2], unequal: &[&[usize]]) -> Result<bool> {
    let [(first, step), (second, other)] = hops;
    if step.edges.excludes(&other.edges) {
        return Ok(false);
    }
    let ends = |(edge, step): (&Edge, &Step)| -> [(usize, End); 2] {
        let mut ends = [(edge.ends[0], step.near.clone()), (edge.ends[1], step.far.clone())];
        ends.sort_by_key(|(_, end)| end.column);
        ends
    };
    let [own, others] = hops.map(ends);
    let read_alike = own
        .iter()
        .zip(&others)
        .all(|((_, a), (_, b))| a.column == b.column && a.nodes.tables().eq(b.nodes.tables()));
    if first.path.is_some() || second.path.is_some() || !read_alike || own[0].1.column == own[1].1.column {
        return Ok(true);
    }
    let Some(has_loops) = step.has_loops()? else { return Ok(true) };
    let differ = own.iter().zip(&others).any(|((a, a_end), (b, b_end))| {
        are_apart(&a_end.nodes, &b_end.nodes) || unequal.contains(&&[*a.min(b), *a.max(b)][..])
    });
    let needs_loop = own[0].0 == others[1].0 || own[1].0 == others[0].0;
    Ok(!differ && (has_loops || !needs_loop))
}
