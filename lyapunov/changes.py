"""How an energy changes along a flow or in one step of a method, as a formula for work by hand."""

from contextlib import suppress

import sympy

from discretize.method import Method
from discretize.recurrence import Recurrence, rest_weights
from discretize.sequences import k, offset, shift, unify, xs
from flows.flow import Flow, wrong_argument
from flows.language.algebra import Kind, linear_terms, matrices, parse, require, tidy
from flows.language.inner_products import Terms, collect_products
from flows.language.irrationals import put_in
from flows.language.parameters import exact_value
from flows.language.printing import text
from flows.language.vocabulary import Vector, dgrad, dot, gap, grad, hess, metric, norm, position, t, x, x0, x_star

from .energy import Energy


def change(energy: Energy | sympy.Expr, system: Flow | Method) -> sympy.Expr:
    """V' along a flow, or V[k+1] − V[k] for a method, as an identity that holds for every f.

    Gaps and gradients stay at their points, so `gap(xs[k + 1])` is not written out. Everywhere else x'' or the next
    iterate is replaced by its formula.

    Args:
        energy: An `Energy` or its expression. It may hold symbols, and any coefficients in t or k.
        system: A flow or a method. Its parameters take their values, which may be formulas in symbols.

    Returns:
        A SymPy sum, with factored coefficients, of gaps and of inner products of x − x*, the velocity or
        x[k] − x[k−1], the method's other sequences and the gradients.

    Raises:
        TypeError: If `energy` is a Python function, or `system` is neither a flow nor a recurrence.
        ValueError: If the energy uses words that the system lacks, or a matrix along a flow.

    Example:
        >>> import flows, lyapunov
        >>> from flows import gap, norm, t, x
        >>> lyapunov.change(gap(x) + norm(x.diff(t)) ** 2 / 2, flows.heavy_ball(3))
        -3*norm(Derivative(x, t))**2
    """
    expression = _expression_of(energy)
    if isinstance(system, Flow):
        return _along_flow(expression, system)
    if isinstance(system, Method):
        return _over_one_step(expression, system)
    raise TypeError(f"system must be a flow or a recurrence, got {wrong_argument(system)}")


def _expression_of(energy: Energy | sympy.Expr) -> sympy.Expr:
    if isinstance(energy, Energy):
        if energy.expression is None:
            raise TypeError("change needs an energy that is a formula, not a function; write it in gap, dot and norm")
        return energy.expression
    expression = unify(parse(energy, "energy"))
    require(expression, Kind.SCALAR, "an energy")
    return expression


def _with_values(formula: sympy.Expr, system: Flow | Method) -> sympy.Expr:
    """Irrationals are not rounded, so that they cancel against those of the energy."""
    scalars = {symbol: value for symbol, value in system.params.items() if not isinstance(symbol, Vector)}
    return put_in(formula, {symbol: exact_value(value) for symbol, value in scalars.items()})


def _along_flow(energy: sympy.Expr, flow: Flow) -> sympy.Expr:
    if energy.has(sympy.Indexed, k):
        raise ValueError("the energy of a flow is written in x, x.diff(t) and t, not in xs[k] or k")
    if stray := energy.atoms(hess, metric, dgrad):
        raise ValueError(f"change cannot differentiate {text(stray.pop())}; write the energy in gradients")
    if any(derivative.derivative_count > flow.order for derivative in energy.atoms(sympy.Derivative)):
        raise ValueError(f"the energy holds a derivative of x beyond the flow's order, {flow.order}")

    equation = {x.diff(t, flow.order): _with_values(flow.form.highest, flow)}
    if (energy := energy.xreplace(equation)).has(hess, metric, dgrad):
        raise ValueError(f"change cannot differentiate the flow's {text(*equation)}, which holds a matrix")
    rate = _derivative(energy, equation)
    return collect_products(rate, lambda vector: _from_minimiser(linear_terms(tidy(vector)), {x: sympy.S.One}))


def _derivative(node: sympy.Expr, equation: Terms) -> sympy.Expr:
    """The derivative by t of a scalar or a vector, given the flow as {highest derivative: its formula}."""
    if not node.has(t):
        return sympy.S.Zero
    if isinstance(node, position | sympy.Derivative):
        return node.diff(t).xreplace(equation)
    if isinstance(node, gap | grad | dot | norm):
        return _derivative_of_word(node, [_derivative(argument, equation) for argument in node.args])

    # The chain rule, with a plain real symbol for each outermost word.
    words = {word: sympy.Dummy(real=True) for word in node.atoms(gap, grad, dot, norm, position, sympy.Derivative)}
    time = sympy.Dummy(real=True)
    plain = node.xreplace(words | {t: time})
    parts = [plain.diff(symbol) * _derivative(word, equation) for word, symbol in words.items() if plain.has(symbol)]
    return sympy.Add(plain.diff(time), *parts).xreplace({symbol: word for word, symbol in words.items()} | {time: t})


def _derivative_of_word(word: sympy.Expr, rates: list[sympy.Expr]) -> sympy.Expr:
    """`rates` are the derivatives of its arguments."""
    first = word.args[0]
    if isinstance(word, gap):
        return dot(grad(first), rates[0])
    if isinstance(word, dot):
        return dot(rates[0], word.args[1]) + dot(first, rates[1])
    if isinstance(word, norm):
        return dot(first, rates[0]) / word
    terms = linear_terms(rates[0]).items()
    return sympy.Add(*(hess(first) * c * u if _commute(hess(first), c) else dgrad(first, c * u) for u, c in terms))


def _commute(*coefficients: sympy.Expr) -> bool:
    """Whether their product needs no order, which SymPy would not keep."""
    return len(set().union(*map(matrices, coefficients))) <= 1


def _over_one_step(energy: sympy.Expr, method: Method) -> sympy.Expr:
    if energy.has(t):
        raise ValueError("the energy of a method is written in xs[k], its other sequences and k, not in x or t")
    recurrence = method.recurrence
    solved = {entry: _with_values(formula, method) for entry, formula in recurrence.solved.items()}
    if stray := {entry.base for entry in energy.atoms(sympy.Indexed)} - {entry.base for entry in solved}:
        raise ValueError(f"the energy uses the sequence {stray.pop()}, which {method.name} does not have")
    at_rest = _weights_at_rest(recurrence, solved)

    def in_state(vector: sympy.Expr) -> Terms:
        terms = linear_terms(tidy(_written_out(vector, solved, frozenset())))
        return _from_minimiser(_in_steps(terms), at_rest)

    return collect_products(shift(energy, 1) - energy, in_state)


def _written_out(vector: sympy.Expr, solved: Terms, under_way: frozenset[sympy.Indexed]) -> sympy.Expr:
    """A vector with the formulas of the entries that lie beyond the state, except inside gradients."""
    newest = {entry.base: entry for entry in solved}
    parts = []
    for atom, weight in linear_terms(vector).items():
        terms = {atom: sympy.S.One}
        if atom.is_Indexed and atom not in under_way and (ahead := offset(atom) - offset(newest[atom.base])) >= 0:
            formula = _written_out(shift(solved[newest[atom.base]], ahead), solved, under_way | {atom})
            if all(_commute(weight, inner) for inner in linear_terms(formula).values()):
                terms = linear_terms(formula)
        parts += [weight * inner * part for part, inner in terms.items()]
    return sympy.Add(*parts)


def _weights_at_rest(recurrence: Recurrence, solved: Terms) -> Terms:
    """c for each entry of the state that rests at c·x*. One whose rest cannot be told is shown as it is."""
    weights = {}
    for entry in recurrence.state:
        with suppress(ValueError):
            weights[entry] = rest_weights(solved, {entry.base})[entry.base]
    return weights


def _in_steps(terms: Terms) -> Terms:
    """The terms with x[k − 1] as x[k] − (x[k] − x[k − 1]), and so on back."""
    terms = dict(terms)
    oldest = min((offset(atom) for atom in terms if atom.is_Indexed and atom.base == xs), default=0)
    for j in range(oldest, 0):
        weight = terms.pop(xs[k + j], sympy.S.Zero)
        terms[xs[k + j + 1]] = terms.get(xs[k + j + 1], sympy.S.Zero) + weight
        terms[xs[k + j + 1] - xs[k + j]] = -weight
    return terms


def _from_minimiser(terms: Terms, at_rest: Terms) -> Terms:
    """The terms with each point measured from x*. What is left of x* itself is 0 if the origin does not matter."""
    shown = {x_star: terms.get(x_star, sympy.S.Zero)}
    for atom, weight in terms.items():
        if atom != x_star:
            rest = sympy.S.One if atom == x0 else at_rest.get(atom, sympy.S.Zero)
            shown[atom - rest * x_star] = weight
            shown[x_star] += rest * weight
    return shown
