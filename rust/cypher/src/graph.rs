//! A graph that answers queries, and its cache of plans.

use std::sync::Arc;
use std::thread::ThreadId;

use ahash::AHashMap;
use itertools::Itertools;
use mmkg_fusion::rules::{GRAPH_RULES, Rule};
use mmkg_fusion::{ForkSafeMutex, Limits};

use crate::bind::{self, Bound};
use crate::catalog::{Catalog, GraphSchema};
use crate::error::{Error, Result, contained};
use crate::results::{Batches, Rows};
use crate::run::{Embedder, Run};
use crate::syntax::Statement;
use crate::value::{Type, Value};

/// Query texts that keep their plans, and the plans that each keeps.
const CACHED_QUERIES: usize = 256;
const PLANS_PER_QUERY: usize = 32;
/// Longer queries carry their data in their text, and are seldom seen twice.
const CACHED_QUERY_BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Options {
    pub limits: Limits,
    /// Names of optimizer rules to leave out.
    pub disabled_rules: Vec<String>,
}

/// A plan, and everything that it took as given.
pub(crate) struct Prepared {
    pub bound: Bound,
    pub run: Arc<Run>,
    types: Vec<Type>,
    /// The values of the parameters that shaped the plan, such as a LIMIT's.
    pinned: Vec<(usize, Value)>,
    disabled_rules: Vec<String>,
    /// The last to run it, whose core has it in cache.
    thread: ThreadId,
}

/// A query's text and its plans that are not running. A plan serves one run at a time.
pub(crate) struct Cached {
    pub statement: Statement,
    idle: ForkSafeMutex<Vec<Prepared>>,
}

impl Cached {
    pub fn give_back(&self, prepared: Prepared) {
        prepared.run.finish();
        let mut idle = self.idle.lock();
        if idle.len() == PLANS_PER_QUERY {
            idle.remove(0);
        }
        idle.push(prepared);
    }
}

#[derive(Default)]
struct Cache {
    /// Each query, and when it was last used.
    queries: AHashMap<String, (Arc<Cached>, u64)>,
    clock: u64,
}

/// Tables seen as a graph. Any number of threads can query it at once.
pub struct Graph {
    catalog: Arc<Catalog>,
    embedder: Option<Arc<dyn Embedder>>,
    cache: ForkSafeMutex<Cache>,
}

impl Graph {
    pub fn new(schema: GraphSchema, embedder: Option<Arc<dyn Embedder>>) -> Result<Self> {
        Ok(Self { catalog: Arc::new(Catalog::new(schema)?), embedder, cache: ForkSafeMutex::default() })
    }

    /// Runs a query to its end.
    pub fn execute(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<Rows> {
        contained(text, || self.start(text, parameters, options)?.into_rows())
    }

    /// Runs a query as its batches are asked for.
    pub fn stream(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<Batches> {
        contained(text, || self.start(text, parameters, options)?.settled())
    }

    /// The plan that the query would run, with those of its subqueries.
    pub fn explain(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<String> {
        contained(text, || Ok(self.prepare(&*self.cached(text)?, parameters, options)?.bound.explain()))
    }

    /// The query as SQL over its tables, if SQL can say it.
    pub fn to_sql(&self, text: &str, parameters: &[(String, Value)]) -> Result<String> {
        contained(text, || {
            let cached = self.cached(text)?;
            let prepared = self.prepare(&cached, parameters, &Options::default())?;
            crate::sql::translate(
                &self.catalog,
                &cached.statement,
                &values_of(&cached.statement, parameters)?,
                &prepared.bound.outputs,
            )
        })
    }

    fn start(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<Batches> {
        let cached = self.cached(text)?;
        let prepared = self.prepare(&cached, parameters, options)?;
        Batches::new(self.catalog.clone(), cached, prepared)
    }

    fn cached(&self, text: &str) -> Result<Arc<Cached>> {
        let mut cache = self.cache.lock();
        cache.clock += 1;
        let now = cache.clock;
        if let Some((cached, used)) = cache.queries.get_mut(text) {
            *used = now;
            return Ok(cached.clone());
        }
        drop(cache);
        let cached = Arc::new(Cached { statement: Statement::parse(text)?, idle: ForkSafeMutex::default() });
        if text.len() <= CACHED_QUERY_BYTES {
            let queries = &mut self.cache.lock().queries;
            if queries.len() >= CACHED_QUERIES {
                let oldest = queries.values().map(|it| it.1).min();
                queries.retain(|_, it| Some(it.1) != oldest);
            }
            queries.insert(text.into(), (cached.clone(), now));
        }
        Ok(cached)
    }

    /// A plan for these parameters, with its run started.
    fn prepare(
        &self,
        cached: &Cached,
        parameters: &[(String, Value)],
        options: &Options,
    ) -> Result<Prepared> {
        let values = values_of(&cached.statement, parameters)?;
        let types: Vec<_> = values.iter().map(|value| Type::of(value)).collect();
        let fits = |it: &Prepared| {
            it.types == types
                && it.disabled_rules == options.disabled_rules
                && it.pinned.iter().all(|(at, value)| values[*at] == value)
        };
        let mut idle = cached.idle.lock();
        let thread = std::thread::current().id();
        let own = idle.iter().rposition(|it| it.thread == thread && fits(it));
        let reused = own.or_else(|| idle.iter().rposition(fits)).map(|at| idle.remove(at));
        drop(idle);
        let run = reused.as_ref().map_or_else(Arc::default, |it| it.run.clone());
        run.start(&values, &types, options.limits.clone())?;
        run.guard.check()?;
        if let Some(reused) = reused {
            return Ok(Prepared { thread, ..reused });
        }
        let rules = enabled_rules(&options.disabled_rules)?;
        let (catalog, statement, embedder) = (&self.catalog, &cached.statement, self.embedder.as_ref());
        let context =
            bind::Context { catalog, statement, embedder, parameters: &types, run: &run, rules: &rules };
        let bound = run.guard.as_current(|| bind::bind(context))?;
        let pinned = bound.pinned.iter().map(|&at| (at, values[at].clone())).collect();
        Ok(Prepared { bound, run, types, pinned, disabled_rules: options.disabled_rules.clone(), thread })
    }
}

/// The value of each parameter that a statement uses. As in lance-graph, case can differ.
fn values_of<'a>(statement: &Statement, given: &'a [(String, Value)]) -> Result<Vec<&'a Value>> {
    let used = &statement.names.parameters;
    let value = |name: &String| {
        let loosely = || given.iter().find(|it| it.0.eq_ignore_ascii_case(name) && !used.contains(&it.0));
        let (_, value) = given.iter().find(|it| it.0 == *name).or_else(loosely).ok_or_else(|| {
            let given = if given.is_empty() {
                "none".into()
            } else {
                given.iter().map(|it| &it.0).take(20).join(", ")
            };
            statement
                .locate_parameter(name, Error::new(format!("no value for parameter ${name}; given: {given}")))
        })?;
        value.weigh().map(|_| value)
    };
    used.iter().map(value).collect()
}

fn enabled_rules(disabled: &[String]) -> Result<Vec<Rule>> {
    match disabled.iter().find(|name| !GRAPH_RULES.iter().any(|rule| rule.name == *name)) {
        Some(name) => Err(Error::unknown("rule", name, GRAPH_RULES.map(|rule| rule.name))),
        None => Ok(GRAPH_RULES
            .into_iter()
            .filter(|rule| !disabled.iter().any(|name| name == rule.name))
            .collect()),
    }
}
