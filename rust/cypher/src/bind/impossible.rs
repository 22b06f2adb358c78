//! On a media graph, what its types keep from ever matching is refused, with what would match.
//!
//! A store accepts some rows that its types are not meant for, so the rows have the last word.

use arrow::array::Array;
use itertools::Itertools;

use super::{Binder, Typed};
use crate::catalog::HopRequest;
use crate::error::{Result, refuse};
use crate::storage::{ElementSet, GraphTable};
use crate::syntax::{Direction, EdgePattern, Name, Span, is_hidden};

/// The labels whose nodes are pictures.
const PICTURES: [&str; 2] = ["Frame", "Clip"];
const SUGGESTIONS: usize = 4;
/// The vectors that are read at a time in search of any.
const VECTOR_ROWS: usize = 4096;

/// A node at one end of an edge pattern.
pub(super) struct Side<'a> {
    pub variable: &'a Name,
    pub is_labelled: bool,
    pub set: ElementSet,
}

impl Side<'_> {
    fn drawn(&self) -> String {
        match &self.variable.text {
            _ if self.is_labelled => format!("(:{})", self.set.name),
            name if is_hidden(name) => "()".into(),
            name => format!("({name})"),
        }
    }
}

/// An edge type, and a source and a target that it is meant for.
struct Link<'a> {
    at: usize,
    name: &'a str,
    ends: [ElementSet; 2],
}

impl Link<'_> {
    fn fits(&self, direction: Direction, [left, right]: [&ElementSet; 2]) -> bool {
        let leads = |from, to| may_overlap(&self.ends[0], from) && may_overlap(&self.ends[1], to);
        direction != Direction::Left && leads(left, right)
            || direction != Direction::Right && leads(right, left)
    }
}

fn may_overlap(a: &ElementSet, b: &ElementSet) -> bool {
    a.parts.iter().cartesian_product(&b.parts).any(|(a, b)| !a.excludes(b))
}

fn drawn(left: &str, types: &str, direction: Direction, right: &str) -> String {
    let (before, after) = (
        if direction == Direction::Left { "<" } else { "" },
        if direction == Direction::Right { ">" } else { "" },
    );
    let types = if types.is_empty() { String::new() } else { format!("[:{types}]") };
    format!("{left}{before}-{types}-{after}{right}")
}

impl Binder<'_> {
    /// The nodes that a variable may hold, if a pattern has said.
    pub(super) fn node_set(&self, node: &Typed) -> Option<&ElementSet> {
        self.node_sets.get(&node.expr.try_as_col()?.name)
    }

    fn nodes_named<'n>(&self, labels: impl IntoIterator<Item = &'n str>) -> Result<ElementSet> {
        let names = labels.into_iter().map(|label| Name { text: label.into(), span: Span::default() });
        self.context.catalog.nodes(&names.collect_vec())
    }

    fn links(&self, types: impl IntoIterator<Item = usize>) -> Result<Vec<Link<'_>>> {
        let mut links = vec![];
        for at in types {
            let described = &self.context.catalog.schema.relationships[at];
            let pairs = described.ends.iter().map(|ends| ends.each_ref().map(|it| Some(it.as_str())));
            for [source, target] in pairs.pad_using(1, |_| described.labels.each_ref().map(Option::as_deref))
            {
                links.push(Link {
                    at,
                    name: &described.name,
                    ends: [self.nodes_named(source)?, self.nodes_named(target)?],
                });
            }
        }
        Ok(links)
    }

    /// `known` is what the node was found to be before these groups of labels.
    pub(super) fn check_labels(
        &self,
        groups: &[Vec<Name>],
        known: Option<&ElementSet>,
        node: &Name,
    ) -> Result<()> {
        if !self.is_media() {
            return Ok(());
        }
        let sets: Vec<_> = groups.iter().map(|group| self.context.catalog.nodes(group)).try_collect()?;
        let sets = known
            .into_iter()
            .filter(|set| !set.parts.is_empty())
            .chain(sets.iter().unique_by(|set| &set.name));
        if let Some((a, b)) = sets.tuple_combinations().find(|(a, b)| !may_overlap(a, b)) {
            if known.is_some_and(|known| std::ptr::eq(known, a)) {
                refuse!(at node.span, "`{}` is matched elsewhere as a node that is never a {}; use another variable", node.text, b.name);
            }
            refuse!(at node.span, "no node is both {0} and {1}; write :{0}|{1} for either", a.name, b.name);
        }
        Ok(())
    }

    fn is_stored(
        &self,
        types: &[Name],
        direction: Direction,
        [left, right]: [&ElementSet; 2],
    ) -> Result<bool> {
        let (catalog, [near, far]) = (self.context.catalog, &[left, right].map(|set| set.tables().collect()));
        let adjacency = catalog.adjacency(&HopRequest { types, direction, near, far, repeats: false })?;
        let (walker, mut is_found) = (catalog.between(adjacency, left, right).load()?, false);
        for rows in &left.parts {
            for &node in rows.elements()?.values() {
                walker.for_each_neighbour(node, |_, _| is_found = true);
                if is_found {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(super) fn check_hop(&self, edge: &EdgePattern, sides: [Side; 2]) -> Result<()> {
        let (catalog, span, [left, right]) =
            (self.context.catalog, edge.element.variable.span, sides.each_ref().map(|it| &it.set));
        let (min, max) = edge.length.unwrap_or((1, Some(1)));
        if !self.is_media()
            || edge.repeated.is_some()
            || min == 0
            || left.parts.is_empty()
            || right.parts.is_empty()
        {
            return Ok(());
        }
        let (types, anywhere) = (self.edge_types(&edge.element.labels, span)?, catalog.nodes(&[])?);
        let links = self.links(catalog.find("edge type", &catalog.types, &types)?)?;
        // Of a longer path, only the first and the last hop are checked.
        let hops =
            if max == Some(1) { vec![[left, right]] } else { vec![[left, &anywhere], [&anywhere, right]] };
        for ends in hops {
            if !links.iter().any(|link| link.fits(edge.direction, ends))
                && !self.is_stored(&types, edge.direction, ends)?
            {
                let types = types.iter().map(|it| &it.text).join("|");
                let written = drawn(&sides[0].drawn(), &types, edge.direction, &sides[1].drawn());
                refuse!(at span, "{written} can never match; {}", self.remedy(&links, &types, &sides)?);
            }
        }
        Ok(())
    }

    /// What would match in place of a hop over the `written` links, whose names are `types`.
    fn remedy(&self, written: &[Link], types: &str, sides: &[Side; 2]) -> Result<String> {
        let (sets, [left, right]) = (sides.each_ref().map(|it| &it.set), sides.each_ref().map(Side::drawn));
        let all = self.links(0..self.context.catalog.types.len())?;
        let fitting = all.iter().cartesian_product([Direction::Right, Direction::Left]);
        let fitting = fitting.filter(|(link, direction)| link.fits(*direction, sets)).collect_vec();
        if let Some((_, direction)) =
            fitting.iter().find(|(link, _)| written.iter().any(|it| it.at == link.at))
        {
            return Ok(format!(
                "the edge points the other way, so write {}",
                drawn(&left, types, *direction, &right)
            ));
        }
        if !fitting.is_empty() {
            let others = fitting.iter().map(|(link, direction)| drawn(&left, link.name, *direction, &right));
            return Ok(format!("write {}", others.unique().take(SUGGESTIONS).join(" or ")));
        }
        let touches =
            |link: &&Link| link.ends.iter().cartesian_product(sets).any(|(end, set)| may_overlap(end, set));
        let (near, others): (Vec<_>, Vec<_>) = written.iter().partition(touches);
        let meant = near.into_iter().chain(others).map(|Link { name, ends: [from, to], .. }| {
            drawn(&format!("(:{})", from.name), name, Direction::Right, &format!("(:{})", to.name))
        });
        let is_timed =
            |set: &ElementSet| set.parts.iter().all(|rows| rows.table.data.column("start_time").is_some());
        let by_time = if sets.into_iter().all(is_timed) {
            ", and temporal_overlaps(a, b) relates nodes by time"
        } else {
            ""
        };
        Ok(format!(
            "no edge joins those two, but there is {}{by_time}",
            meant.take(SUGGESTIONS).join(" and ")
        ))
    }

    /// Fails if a node that is compared as a picture is of a kind that has no vector.
    pub(super) fn check_pictured(&self, node: &Typed, user: &str, span: Span) -> Result<()> {
        let Some(set) = self.node_set(node).filter(|set| self.is_media() && !set.parts.is_empty()) else {
            return Ok(());
        };
        let column = |table: &GraphTable| table.data.column("embedding");
        let embeds_payloads = |table: &GraphTable| {
            column(table).is_none() && (0..table.data.fields().len()).any(|at| table.is_payload(at))
        };
        if may_overlap(set, &self.nodes_named(PICTURES)?)
            || set.parts.iter().any(|it| embeds_payloads(&it.table))
        {
            return Ok(());
        }
        for (reader, _) in self.context.catalog.property(&set.tables().collect(), "embedding", column) {
            for rows in &set.parts {
                let nodes = rows.elements()?;
                for first in (0..nodes.len()).step_by(VECTOR_ROWS) {
                    self.context.run.guard.check()?;
                    let vectors = reader.read(&nodes.slice(first, VECTOR_ROWS.min(nodes.len() - first)))?;
                    if vectors.null_count() < vectors.len() {
                        return Ok(());
                    }
                }
            }
        }
        refuse!(
            at span,
            "{user} needs a picture, and `{}` has no vector; use it on a Frame or a Clip that is linked to it, or use text_similarity or relevance",
            self.context.statement.source(span)
        )
    }
}
