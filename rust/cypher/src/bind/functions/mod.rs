//! Cypher's functions. To add one, write its file and list it in [`FAMILIES`].

use arrow::array::ArrayRef;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;

use super::calls::strictly;
use super::{Binder, Typed, equivalents, kernels};
use crate::error::{Error, Result, refuse};
use crate::expressions::Shape;
use crate::syntax::Call;
use crate::value::{Kinds, Type, Value};

pub(crate) mod aggregates;
mod conversions;
mod elements;
pub(crate) mod folds;
mod lists;
mod numbers;
mod relevance;
mod similarity;
pub(super) mod temporal_gap;
pub(super) mod temporal_overlaps;
mod temporal_spans;
mod temporal_window;
mod text_match;
mod text_similarity;
mod texts;
mod timed;
mod times;
mod visual_similarity;

const FAMILIES: &[&[Function]] = &[
    conversions::FUNCTIONS,
    elements::FUNCTIONS,
    lists::FUNCTIONS,
    numbers::FUNCTIONS,
    relevance::FUNCTIONS,
    temporal_gap::FUNCTIONS,
    temporal_overlaps::FUNCTIONS,
    temporal_spans::FUNCTIONS,
    temporal_window::FUNCTIONS,
    text_match::FUNCTIONS,
    text_similarity::FUNCTIONS,
    texts::FUNCTIONS,
    times::FUNCTIONS,
    visual_similarity::FUNCTIONS,
];

type Returns = fn(&[Type]) -> Type;
type Body = fn(&[&Value]) -> Result<Value>;

#[derive(Clone, Copy)]
enum ArrayForm {
    Unary(fn(&ArrayRef) -> Option<ArrayRef>),
    General(fn(&[ColumnarValue]) -> Option<ArrayRef>),
}

impl ArrayForm {
    fn boxed(self) -> kernels::Kernel {
        match self {
            Self::Unary(compute) => kernels::unary(compute),
            Self::General(compute) => Box::new(compute),
        }
    }
}

enum Form {
    /// A function of values, which is null when any argument is. The last `optional` may be left out.
    Strict { parameters: &'static [Kinds], optional: usize, returns: Returns, body: Body },
    /// One that binds its own arguments.
    Custom(fn(&mut Binder, &Call) -> Result<Typed>),
}

struct Function {
    name: &'static str,
    form: Form,
    /// The same function of a whole array, for the arrays that it takes.
    kernel: Option<ArrayForm>,
    shape: Shape,
}

impl Function {
    const fn new(name: &'static str, parameters: &'static [Kinds], returns: Returns, body: Body) -> Self {
        Self::with_optional(name, parameters, 0, returns, body)
    }

    const fn with_optional(
        name: &'static str,
        parameters: &'static [Kinds],
        optional: usize,
        returns: Returns,
        body: Body,
    ) -> Self {
        Self {
            name,
            form: Form::Strict { parameters, optional, returns, body },
            kernel: None,
            shape: Shape::Opaque,
        }
    }

    const fn custom(name: &'static str, bind: fn(&mut Binder, &Call) -> Result<Typed>) -> Self {
        Self { name, form: Form::Custom(bind), kernel: None, shape: Shape::Opaque }
    }

    const fn with_kernel(self, kernel: fn(&ArrayRef) -> Option<ArrayRef>) -> Self {
        Self { kernel: Some(ArrayForm::Unary(kernel)), ..self }
    }

    const fn with_general_kernel(self, kernel: fn(&[ColumnarValue]) -> Option<ArrayRef>) -> Self {
        Self { kernel: Some(ArrayForm::General(kernel)), ..self }
    }

    const fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }
}

/// Binds a call of one of ours or, failing that, of one of the plugin's UDFs.
pub(crate) fn bind(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let (name, span) = (&call.name.text, call.name.span);
    if aggregates::find(name).is_some() {
        refuse!(
            "`{name}` is an aggregate, which belongs in WITH or RETURN and not inside another; name it with WITH first"
        );
    }
    if call.distinct {
        refuse!("only an aggregate takes DISTINCT");
    }
    let functions = || FAMILIES.iter().copied().flatten();
    match functions().find(|function| function.name.eq_ignore_ascii_case(name)) {
        Some(Function { form: Form::Custom(bind), .. }) => bind(binder, call),
        Some(&Function {
            form: Form::Strict { parameters, optional, returns, body }, kernel, shape, ..
        }) => {
            let arguments = arguments(binder, call, parameters, optional)?;
            let ty = returns(&arguments.iter().map(|argument| argument.ty.clone()).collect_vec());
            binder
                .vectorised(name, arguments, ty, span, kernel.map(ArrayForm::boxed), strictly(body))
                .map(|result| result.shaped(shape))
        }
        None => similarity::bind(binder, call).unwrap_or_else(|| {
            let udfs = mmkg_fusion::udfs().iter().map(|udf| udf.name());
            let known = functions().map(|it| it.name).chain(udfs).chain(aggregates::names());
            let written = binder.context.statement.source(span);
            Err(equivalents::refusal(written).unwrap_or_else(|| Error::unknown("function", written, known)))
        }),
    }
}

pub(super) fn check_count(call: &Call, least: usize, most: usize) -> Result<()> {
    if !(least..=most).contains(&call.arguments.len()) {
        let wanted = if least == most { least.to_string() } else { format!("{least} to {most}") };
        refuse!(
            "{} takes {wanted} argument{}, but got {}",
            call.name.text,
            if most == 1 { "" } else { "s" },
            call.arguments.len()
        );
    }
    Ok(())
}

/// Binds a call's arguments, and checks their number and kinds.
fn arguments(binder: &mut Binder, call: &Call, parameters: &[Kinds], optional: usize) -> Result<Vec<Typed>> {
    check_count(call, parameters.len() - optional, parameters.len())?;
    call.arguments
        .iter()
        .zip(parameters)
        .map(|(expr, kinds)| {
            let value = binder.expression(expr)?;
            let value = binder.seconds_where_due(value, *kinds, expr.span)?.expect(
                *kinds,
                &call.name.text,
                expr.span,
            )?;
            let may_not_fit = value.ty == Type::Any && *kinds != Kinds::ANY;
            let may_not_parse =
                value.ty == Type::Text && kinds.admits(Kinds::MAP) && kinds.admits(Kinds::TIME);
            let may_fail = value.may_fail || (may_not_fit || may_not_parse) && binder.is_unplanned(&value);
            Ok(Typed { may_fail, ..value })
        })
        .collect()
}

fn only_argument(binder: &mut Binder, call: &Call, kinds: Kinds) -> Result<Typed> {
    Ok(arguments(binder, call, &[kinds], 0)?.swap_remove(0))
}
