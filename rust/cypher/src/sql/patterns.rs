//! A query's patterns as a SELECT of their matches, with a column for each property that is read.
//!
//! An element may lie in several tables, and an edge may point either way. Each choice among those is
//! one plain join, and the matches are the union of them all.

use std::cell::RefCell;
use std::sync::Arc;

use itertools::Itertools;

use super::{literal, quoted, refusal};
use crate::catalog::{Catalog, HopRequest, ids_can_match};
use crate::error::Result;
use crate::storage::{GraphTable, Only, Rows, element};
use crate::syntax::*;
use crate::value::{Kinds, TableSet, Type, Value};

const MOST_JOINS: usize = 1024;
const MOST_HOPS: usize = 64;
/// A row's number, which tells two equal rows apart.
const ROW: &str = "\"#row\"";

static ANY_LABEL: Labels = Labels::EVERY;

struct Variable<'a> {
    name: String,
    labels: Vec<&'a Labels>,
    span: Span,
    hop: Option<Hop>,
}

#[derive(Clone, Copy)]
struct Hop {
    ends: [usize; 2],
    direction: Direction,
    /// Edges of one clause are all different.
    clause: usize,
}

/// One choice of tables, for the variables so far.
#[derive(Clone, Default)]
struct Join {
    tables: Vec<Arc<GraphTable>>,
    /// Each condition, after the last variable that it reads.
    conditions: Vec<(usize, String)>,
    /// The variables whose row numbers those read.
    numbered: Vec<usize>,
}

pub(super) struct Patterns<'a> {
    catalog: &'a Catalog,
    /// Every edge comes after both its ends.
    variables: Vec<Variable<'a>>,
    /// The properties that are read of each variable. `None` is its identity.
    reads: RefCell<Vec<(usize, Option<String>)>>,
    clauses: usize,
}

impl<'a> Patterns<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, variables: vec![], reads: RefCell::default(), clauses: 0 }
    }

    /// Adds a clause, and gives each of its elements with its variable's name.
    pub fn add(&mut self, clause: &'a Match) -> Result<Vec<(String, &'a Element)>> {
        let mut elements = vec![];
        self.clauses += 1;
        for pattern in &clause.patterns {
            let mut left = self.node(&pattern.nodes[0].variable, &pattern.nodes[0].labels);
            for (edge, right) in pattern.edges.iter().zip(&pattern.nodes[1..]) {
                let Name { text: name, span } = &edge.element.variable;
                let hops = match edge.length {
                    _ if pattern.search != PathSearch::Every => {
                        return Err(refusal("a shortest path", *span));
                    }
                    _ if edge.repeated.is_some() => return Err(refusal("a quantified path pattern", *span)),
                    _ if self.find(name).is_some() => {
                        return Err(refusal("an edge that is used again", *span));
                    }
                    None => vec![name.clone()],
                    Some((hops @ 1..=MOST_HOPS, most)) if most == Some(hops) => {
                        (0..hops).map(|hop| format!("{HIDDEN}{name} {hop}")).collect()
                    }
                    Some(_) => return Err(refusal("a path of varying length", *span)),
                };
                for (at, name) in hops.iter().enumerate() {
                    let far = match at + 1 == hops.len() {
                        true => self.node(&right.variable, &right.labels),
                        false => self.node(&Name { text: format!("{name} end"), span: *span }, &ANY_LABEL),
                    };
                    let hop =
                        Some(Hop { ends: [left, far], direction: edge.direction, clause: self.clauses });
                    self.variables.push(Variable {
                        name: name.clone(),
                        labels: vec![&edge.element.labels],
                        span: *span,
                        hop,
                    });
                    elements.push((name.clone(), &edge.element));
                    left = far;
                }
            }
            elements.extend(pattern.nodes.iter().map(|node| (node.variable.text.clone(), node)));
        }
        Ok(elements)
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|it| it.name == name)
    }

    fn node(&mut self, name: &Name, labels: &'a Labels) -> usize {
        let at = self.find(&name.text).unwrap_or_else(|| {
            self.variables.push(Variable {
                name: name.text.clone(),
                labels: vec![],
                span: name.span,
                hop: None,
            });
            self.variables.len() - 1
        });
        self.variables[at].labels.push(labels);
        at
    }

    /// The column of the matches that holds a property, or with none the element's identity.
    pub fn read(&self, variable: &str, property: Option<&str>) -> Option<String> {
        let read = (self.find(variable)?, property.map(String::from));
        let (name, mut reads) = (self.column_name(&read), self.reads.borrow_mut());
        if !reads.contains(&read) {
            reads.push(read);
        }
        Some(format!("matches.{name}"))
    }

    fn name(&self, variable: usize) -> String {
        let name = &self.variables[variable].name;
        if is_hidden(name) { format!("#{variable}") } else { name.clone() }
    }

    fn column_name(&self, (variable, property): &(usize, Option<String>)) -> String {
        quoted(&[self.name(*variable)].iter().chain(property).join("."))
    }

    fn column(&self, variable: usize, table: &GraphTable, column: usize) -> String {
        format!("{}.{}", quoted(&self.name(variable)), quoted(table.data.fields()[column].name()))
    }

    fn row(&self, variable: usize) -> String {
        format!("{}.{ROW}", quoted(&self.name(variable)))
    }

    /// What follows FROM, if there is a pattern, once everything has been read.
    pub fn matches(&self) -> Result<Option<String>> {
        if self.variables.is_empty() {
            return Ok(None);
        }
        let mut joins = vec![Join::default()];
        for (at, variable) in self.variables.iter().enumerate() {
            let with = |join: &Join| {
                variable.hop.map_or_else(|| self.with_node(join, at), |hop| self.with_edge(join, at, hop))
            };
            joins = joins.iter().map(with).flatten_ok().take(MOST_JOINS + 1).try_collect()?;
            if joins.len() > MOST_JOINS {
                return Err(refusal(
                    "a pattern whose labels, types and directions leave so many choices",
                    variable.span,
                ));
            }
        }
        for (variable, property) in self.reads.borrow().iter() {
            let Some(property) = property else { continue };
            let held = joins.iter().map(|join| &join.tables[*variable].data);
            let kinds = held.filter_map(|it| {
                Some(Type::of_column(it.fields()[it.column(property)?].data_type()).kinds())
            });
            if !kinds.filter(|&it| it != Kinds::NULL).all_equal() {
                return Err(refusal(
                    &format!("`{property}`, which has several types"),
                    self.variables[*variable].span,
                ));
            }
        }
        let selects = match joins.is_empty() {
            true => format!("SELECT {} WHERE false", self.outputs(|_, _| None)),
            false => joins.iter().map(|join| self.select(join)).join(" UNION ALL "),
        };
        Ok(Some(format!("({selects}) AS matches")))
    }

    fn with_node(&self, join: &Join, at: usize) -> Result<Vec<Join>> {
        let groups = self.variables[at].labels.iter().flat_map(|it| it.groups()).collect_vec();
        self.catalog.labelled(&groups)?.parts.iter().map(|rows| self.with_rows(join, at, rows)).collect()
    }

    fn with_edge(&self, join: &Join, at: usize, hop: Hop) -> Result<Vec<Join>> {
        let types = self.variables[at].labels[0];
        let types = if types.is_plain() { types.groups().pop().unwrap_or_default() } else { vec![] };
        let [near, far] = hop.ends.map(|end| TableSet::from_iter([join.tables[end].number]));
        let directions = match hop.direction {
            Direction::Either => vec![Direction::Right, Direction::Left],
            one => vec![one],
        };
        let mut joins = vec![];
        for (turn, direction) in directions.into_iter().enumerate() {
            // The query has been bound, so a refusal means only that these two tables cannot be joined.
            let hops = self.catalog.adjacency(&HopRequest {
                types: &types,
                direction,
                near: &near,
                far: &far,
                repeats: false,
            });
            'steps: for step in hops.iter().flat_map(|it| &it.steps) {
                let (mut next, edges) = (self.with_rows(join, at, &step.edges)?, &step.edges.table);
                for (node, end) in hop.ends.into_iter().zip([&step.near, &step.far]) {
                    let (nodes, held) = (&join.tables[node], edges.data.fields()[end.column].data_type());
                    let id = nodes
                        .id_column
                        .filter(|&id| ids_can_match(nodes.data.fields()[id].data_type(), held));
                    let Some(id) = id else { continue 'steps };
                    let equal =
                        format!("{} = {}", self.column(node, nodes, id), self.column(at, edges, end.column));
                    next.conditions.push((at, equal));
                    next.conditions
                        .extend(self.selected(node, &end.nodes.parts[0])?.into_iter().map(|it| (at, it)));
                }
                let is_rival = |&other: &usize| {
                    self.variables[other].hop.is_some_and(|it| it.clause == hop.clause)
                        && join.tables[other].number == edges.number
                };
                // An edge from a node to itself has matched already, the first way round.
                let ends = (turn == 1 && near == far).then_some(hop.ends);
                for pair in (0..at).filter(is_rival).map(|other| [other, at]).chain(ends) {
                    next.conditions.push((at, format!("{} <> {}", self.row(pair[0]), self.row(pair[1]))));
                    next.numbered.extend(pair);
                }
                joins.push(next);
            }
        }
        Ok(joins)
    }

    fn with_rows(&self, join: &Join, at: usize, rows: &Rows) -> Result<Join> {
        let (mut next, mut tests) = (join.clone(), self.selected(at, rows)?);
        for labels in self.variables[at].labels.iter().filter(|it| !it.is_plain()) {
            tests.push(self.has_labels(at, &rows.table, labels)?);
        }
        next.tables.push(rows.table.clone());
        next.conditions.extend(tests.into_iter().map(|test| (at, test)));
        Ok(next)
    }

    /// The conditions that a variable is among some rows of its table.
    fn selected(&self, variable: usize, rows: &Rows) -> Result<Vec<String>> {
        let holds = |only: &Only| {
            let values: Vec<_> = only
                .values
                .iter()
                .map(|it| literal(&Value::Text(it.clone()), Span::default()))
                .try_collect()?;
            Ok(format!("{} IN ({})", self.column(variable, &rows.table, only.column), values.join(", ")))
        };
        let any = |group: &Vec<Only>| {
            Ok(format!("({})", group.iter().map(holds).collect::<Result<Vec<_>>>()?.join(" OR ")))
        };
        rows.selection.iter().map(any).collect()
    }

    fn has_labels(&self, variable: usize, table: &GraphTable, labels: &Labels) -> Result<String> {
        let each = |operands: &[Labels]| {
            operands.iter().map(|it| self.has_labels(variable, table, it)).collect::<Result<Vec<_>>>()
        };
        let all = |tests: Vec<String>| {
            if tests.is_empty() { "true".into() } else { format!("({})", tests.join(" AND ")) }
        };
        Ok(match labels {
            Labels::Name(name) => {
                let (name, is_edge) = (std::slice::from_ref(name), self.variables[variable].hop.is_some());
                let set = if is_edge { self.catalog.edges(name)? } else { self.catalog.nodes(name)? };
                match set.parts.iter().find(|rows| rows.table.number == table.number) {
                    Some(rows) => all(self.selected(variable, rows)?),
                    None => "false".into(),
                }
            }
            Labels::Not(operand) => format!("({} IS NOT TRUE)", self.has_labels(variable, table, operand)?),
            Labels::All(operands) => all(each(operands)?),
            Labels::Any(operands) => format!("({})", each(operands)?.join(" OR ")),
        })
    }

    fn outputs(&self, value: impl Fn(usize, Option<&str>) -> Option<String>) -> String {
        let output = |read: &(usize, Option<String>)| {
            format!(
                "{} AS {}",
                value(read.0, read.1.as_deref()).as_deref().unwrap_or("NULL"),
                self.column_name(read)
            )
        };
        self.reads.borrow().iter().map(output).pad_using(1, |_| "1 AS one".into()).join(", ")
    }

    fn select(&self, join: &Join) -> String {
        let outputs = self.outputs(|variable, property| {
            let table = &join.tables[variable];
            Some(match property {
                Some(property) => self.column(variable, table, table.data.column(property)?),
                None => format!("{} + {}", element(table.number, 0), self.row(variable)),
            })
        });
        let (mut sql, mut pending) = (format!("SELECT {outputs}"), String::new());
        for (at, table) in join.tables.iter().enumerate() {
            let is_numbered = join.numbered.contains(&at) || self.reads.borrow().contains(&(at, None));
            let source = if is_numbered { self.numbered(table) } else { quoted(&table.name.to_lowercase()) };
            let source = format!("{source} AS {}", quoted(&self.name(at)));
            let tests = join.conditions.iter().filter(|it| it.0 == at).map(|it| &it.1).join(" AND ");
            sql += &match at {
                0 => format!(" FROM {source}"),
                _ if tests.is_empty() => format!(" CROSS JOIN {source}"),
                _ => format!(" JOIN {source} ON {tests}"),
            };
            if at == 0 && !tests.is_empty() {
                pending = format!(" WHERE {tests}");
            }
        }
        sql + &pending
    }

    /// A table with its rows numbered. Rows that tie are alike in all that the query reads, so it
    /// does not matter if two uses of the table number them differently.
    fn numbered(&self, table: &GraphTable) -> String {
        let (schema, reads) = (&self.catalog.schema, self.reads.borrow());
        let conditions =
            schema.labels.iter().map(|it| &it.only).chain(schema.relationships.iter().map(|it| &it.only));
        let names = conditions.flatten().map(|it| &it.0).chain(reads.iter().filter_map(|it| it.1.as_ref()));
        let columns =
            table.key_columns.iter().copied().chain(names.filter_map(|name| table.data.column(name)));
        let order = columns.unique().map(|at| quoted(table.data.fields()[at].name())).join(", ");
        let name = quoted(&table.name.to_lowercase());
        format!("(SELECT *, CAST(row_number() OVER (ORDER BY {order}) AS BIGINT) AS {ROW} FROM {name})")
    }
}
