//! Which edges a hop follows, and which nodes their ids may name.

use crate::storage::ElementSet;
use crate::storage::{Adjacency, End, Step};
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::{Catalog, column, display};
use crate::error::{Error, Result, refuse};
use crate::syntax::{Direction, Name};
use crate::value::{Kinds, TableSet, Type};

/// A hop, as seen from the node in hand.
pub(crate) struct HopRequest<'a> {
    pub types: &'a [Name],
    pub direction: Direction,
    pub near: &'a TableSet,
    pub far: &'a TableSet,
    pub repeats: bool,
}

/// Whether an id of one type can ever equal one of another.
pub(crate) fn ids_can_match(a: &DataType, b: &DataType) -> bool {
    let [a, b] = [a, b].map(|it| Type::of_column(it).kinds());
    a.admits(b) || b.admits(a) || Kinds::NUMBER.covers(a.or(b))
}

/// Drops the steps that no walk from `tables` can take, where `ends` gives each step's (from, to).
fn keep_reachable(steps: &mut Vec<Step>, tables: &TableSet, ends: fn(&Step) -> [&End; 2]) {
    let leaves =
        |step: &Step, reached: &TableSet| ends(step)[0].nodes.tables().any(|it| reached.contains(&it));
    let mut reached = tables.clone();
    loop {
        let next =
            steps.iter().filter(|step| leaves(step, &reached)).flat_map(|step| ends(step)[1].nodes.tables());
        let next = &reached | &next.collect();
        if next == reached {
            return steps.retain(|step| leaves(step, &reached));
        }
        reached = next;
    }
}

impl Catalog {
    /// The hops of `adjacency` that lead from one set of nodes to another.
    pub(crate) fn between(&self, mut adjacency: Adjacency, near: &ElementSet, far: &ElementSet) -> Adjacency {
        for step in &mut adjacency.steps {
            step.near.nodes = self.intersection(&step.near.nodes, near);
            step.far.nodes = self.intersection(&step.far.nodes, far);
        }
        adjacency
    }

    pub(crate) fn adjacency(&self, hop: &HopRequest) -> Result<Adjacency> {
        let chosen = self.find("edge type", &self.types, hop.types)?;
        let same_edges = |&at: &usize| {
            let relationship = &self.schema.relationships[at];
            (self.types[at].table, &relationship.columns, &relationship.labels)
        };
        let groups = chosen.into_iter().sorted_by_key(same_edges).dedup().chunk_by(same_edges);
        let groups: Vec<Vec<usize>> = groups.into_iter().map(|(_, group)| group.collect()).collect();
        let sides: &[(usize, usize)] = match hop.direction {
            Direction::Right => &[(0, 1)],
            Direction::Left => &[(1, 0)],
            Direction::Either => &[(0, 1), (1, 0)],
        };
        // With one type between like ends, or in a known direction, the query itself says what
        // the ids name.
        let one_type = !hop.types.is_empty() && groups.len() == 1;
        let like_ends = hop.near.len() == 1 && hop.near == hop.far;
        let spelled_out = one_type && (like_ends || (hop.direction != Direction::Either && !hop.repeats));

        let mut steps = vec![];
        for group in &groups {
            let edges =
                self.union(String::new(), group.iter().map(|&at| &self.types[at])).parts.swap_remove(0);
            for (turn, &(near, far)) in sides.iter().enumerate() {
                let end = |side: usize, tables: &TableSet| -> Result<End> {
                    let mut end = self.end(group[0], side)?;
                    let named = self.schema.relationships[group[0]].labels[side].is_some();
                    let told = spelled_out && tables.len() <= 1;
                    let ambiguity =
                        if named || (told && !hop.repeats) { None } else { self.ambiguity(group[0])? };
                    match ambiguity {
                        Some(error) if !told => return Err(error),
                        // The nodes along a path can be any that its edges name.
                        None if hop.repeats => {}
                        _ => end.nodes = end.nodes.within(|table| tables.contains(&table)),
                    }
                    self.check_ids(group[0], &end, one_type).map(|()| end)
                };
                let (near, far) = (end(near, hop.near)?, end(far, hop.far)?);
                if !near.nodes.parts.is_empty() && !far.nodes.parts.is_empty() {
                    steps.push(Step { edges: edges.clone(), near, far, skip_loops: turn == 1 });
                }
            }
        }
        if hop.repeats {
            keep_reachable(&mut steps, hop.near, |step| [&step.near, &step.far]);
            keep_reachable(&mut steps, hop.far, |step| [&step.far, &step.near]);
        }
        let name = display(hop.types, "");
        let name = match hop.direction {
            Direction::Right => format!("-[{name}]->"),
            Direction::Left => format!("<-[{name}]-"),
            Direction::Either => format!("-[{name}]-"),
        };
        Ok(Adjacency { name, steps })
    }

    /// The source (side 0) or target (side 1) of each type in some tables, with its edges.
    pub(crate) fn ends(&self, tables: &TableSet, side: usize) -> Result<Vec<(ElementSet, End)>> {
        let end = |at: usize| {
            if self.schema.relationships[at].labels[side].is_none() {
                self.ambiguity(at)?.map_or(Ok(()), Err)?;
            }
            Ok((self.union(String::new(), [&self.types[at]]), self.end(at, side)?))
        };
        self.types.iter().positions(|it| tables.contains(&it.table)).map(end).collect()
    }

    fn end(&self, relationship: usize, side: usize) -> Result<End> {
        let (described, table) =
            (&self.schema.relationships[relationship], &self.tables[self.types[relationship].table]);
        let label = described.labels[side].clone().map(|text| Name { text, span: Default::default() });
        Ok(End {
            column: column(&table.data, &table.name, &described.columns[side])?,
            nodes: self.widened(self.nodes(label.as_slice())?),
        })
    }

    /// Ids that can never match are a mistake in the tables, not an empty result.
    fn check_ids(&self, relationship: usize, end: &End, must_match: bool) -> Result<()> {
        let edges = &self.tables[self.types[relationship].table];
        let field = &edges.data.fields()[end.column];
        let held = Type::of_column(field.data_type()).kinds();
        for nodes in end.nodes.parts.iter().map(|rows| &rows.table) {
            let label = self.labels.iter().position(|label| label.table == nodes.number).unwrap_or_default();
            let ids =
                &nodes.data.fields()[column(&nodes.data, &nodes.name, &self.schema.labels[label].id_column)?];
            let comparable = ids_can_match(ids.data_type(), field.data_type());
            let ids = Type::of_column(ids.data_type()).kinds();
            if must_match
                && end.nodes.parts.len() == 1
                && !comparable
                && edges.data.num_rows() > 0
                && nodes.data.num_rows() > 0
            {
                refuse!(
                    "{}.{} holds {held}, but each id of {} is {ids}",
                    edges.name,
                    field.name(),
                    nodes.name
                );
            }
        }
        Ok(())
    }

    /// The refusal of a hop whose ends could be read in two ways, if ids repeat across labels.
    fn ambiguity(&self, relationship: usize) -> Result<Option<Error>> {
        let repeated = *self.repeated_ids.get_or_try_init(|| self.find_repeated_ids().map(Box::new))?;
        let described = &self.schema.relationships[relationship];
        Ok(repeated.map(|(first, second)| {
            Error::new(format!(
                "{} and {} share ids, so the ends of this hop are ambiguous; give it one type, a direction and a label at \
                 each end, or configure with_relationship({:?}, {:?}, {:?}, source_label=..., target_label=...)",
                self.tables[first].name, self.tables[second].name, described.name, described.columns[0], described.columns[1],
            ))
        }))
    }

    fn find_repeated_ids(&self) -> Result<Option<(usize, usize)>> {
        let keyed = self.tables.iter().filter_map(|table| Some((table, table.id_column?)));
        for ((small, small_ids), (large, large_ids)) in
            keyed.sorted_by_key(|it| it.0.data.num_rows()).tuple_combinations()
        {
            let (ids, index) = (small.data.key_lookup(small_ids)?, large.data.key_lookup(large_ids)?);
            if (0..small.data.num_rows())
                .filter_map(|row| ids.key(row))
                .any(|id| index.first_row(id).is_some())
            {
                return Ok(Some((small.number, large.number)));
            }
        }
        Ok(None)
    }
}
