//! Reassociates a kernel's float products, as a compiler with fast math may: `(a·b)·c` becomes
//! `a·(b·c)`, and `(a·b)·(c·d)` becomes `(a·c)·(b·d)`, in multiply-adds too. It sees through copies,
//! broadcasts and arrays with constant indices, and forgets what may change at a branch or a loop.

use std::collections::HashMap;
use std::mem;

use cubecl::ir::{
    Arithmetic, BinaryOperator, Branch, FmaOperator, Instruction, Operation, Operator,
};
use cubecl::ir::{Scope, Type, UnaryOperator, Variable, VariableKind};

/// A variable, or an item of an array.
type Place = (VariableKind, Option<Variable>);
/// The two factors of each place that holds a product, in variables that never change.
type Products = HashMap<Place, [Variable; 2]>;

pub fn regroup(body: &mut Scope) {
    rewrite(body, Products::new());
}

fn rewrite(scope: &mut Scope, mut products: Products) {
    for mut instruction in mem::take(&mut scope.instructions) {
        if let Operation::Branch(branch) = &mut instruction.operation {
            products.retain(|(kind, _), _| matches!(kind, VariableKind::LocalConst { .. }));
            bodies(branch).into_iter().for_each(|body| rewrite(body, products.clone()));
        }
        if let Some(out) = instruction.out.filter(|out| out.ty.is_float()) {
            let (index, factors) = visit(scope, &products, &mut instruction.operation, out.ty);
            // A write to an unknown item, or to a lane of a vector, may change any of the variable.
            products.retain(|&(kind, at), _| {
                kind != out.kind || (index.is_some() && at.is_some() && at != index)
            });
            products.extend(factors.map(|factors| ((out.kind, index), factors)));
        }
        scope.instructions.push(instruction);
    }
}

/// Rewrites an operation whose result has type `ty`. Returns the constant index that it writes at, and
/// the factors of what it writes, if it has those.
fn visit(
    scope: &mut Scope,
    products: &Products,
    operation: &mut Operation,
    ty: Type,
) -> (Option<Variable>, Option<[Variable; 2]>) {
    let known = |value: Variable| products.get(&(value.kind, None)).copied();
    let mut regrouped = |left: &mut Variable, right: &mut Variable| {
        [*left, *right] = match (known(*left), known(*right)) {
            (Some([a, b]), Some([c, d])) => [product(scope, a, c, ty), product(scope, b, d, ty)],
            (Some([a, b]), None) => [kept(scope, a, ty), product(scope, b, *right, ty)],
            (None, Some([a, b])) => [kept(scope, a, ty), product(scope, b, *left, ty)],
            (None, None) => [kept(scope, *left, ty), kept(scope, *right, ty)],
        };
        [*left, *right]
    };
    match operation {
        Operation::Arithmetic(Arithmetic::Mul(BinaryOperator { lhs, rhs })) => {
            (None, Some(regrouped(lhs, rhs)))
        }
        Operation::Arithmetic(Arithmetic::Fma(FmaOperator { a, b, .. })) => {
            if known(*a).or(known(*b)).is_some() {
                regrouped(a, b);
            }
            (None, None)
        }
        Operation::Copy(input) | Operation::Operator(Operator::Cast(UnaryOperator { input })) => {
            (None, known(*input).filter(|_| input.storage_type() == ty.storage_type()))
        }
        Operation::Operator(Operator::Index(read) | Operator::UncheckedIndex(read)) => {
            (None, products.get(&(read.list.kind, Some(read.index))).copied())
        }
        Operation::Operator(
            Operator::IndexAssign(write) | Operator::UncheckedIndexAssign(write),
        ) => {
            let index = write.index.as_const().map(|_| write.index);
            (index, known(write.value).filter(|_| index.is_some()))
        }
        _ => (None, None),
    }
}

/// A new variable with the result of an operation.
fn emit(scope: &mut Scope, operation: impl Into<Operation>, ty: Type) -> Variable {
    let out = *scope.create_local(ty);
    scope.instructions.push(Instruction::new(operation, out));
    out
}

/// A value as it is now, in type `ty`.
fn kept(scope: &mut Scope, input: Variable, ty: Type) -> Variable {
    if input.ty != ty {
        emit(scope, Operator::Cast(UnaryOperator { input }), ty)
    } else if input.is_immutable() {
        input
    } else {
        emit(scope, Operation::Copy(input), ty)
    }
}

fn product(scope: &mut Scope, lhs: Variable, rhs: Variable, ty: Type) -> Variable {
    let [lhs, rhs] = [lhs, rhs].map(|factor| kept(scope, factor, ty));
    emit(scope, Arithmetic::Mul(BinaryOperator { lhs, rhs }), ty)
}

fn bodies(branch: &mut Branch) -> Vec<&mut Scope> {
    match branch {
        Branch::If(branch) => vec![&mut branch.scope],
        Branch::IfElse(branch) => vec![&mut branch.scope_if, &mut branch.scope_else],
        Branch::Switch(switch) => {
            let cases = switch.cases.iter_mut().map(|(_, body)| body);
            cases.chain([&mut switch.scope_default]).collect()
        }
        Branch::RangeLoop(range) => vec![&mut range.scope],
        Branch::Loop(endless) => vec![&mut endless.scope],
        Branch::Return | Branch::Break | Branch::Unreachable => Vec::new(),
    }
}
