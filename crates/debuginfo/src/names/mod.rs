//! C++ names: demangling, GDB's spelling of them, and what a user means by one.

mod components;
mod demangling;
mod query;
mod spelling;

pub use components::{Instance, bare, instances, scope_of};
pub use demangling::{demangle, parameters, plain_name, signature, try_plain_name};
pub use query::NameQuery;
pub use spelling::{as_host_spells, canonical, tokens};

const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";

/// What to call a scope that has no name.
pub fn unnamed_scope(is_namespace: bool) -> Option<String> {
    is_namespace.then(|| ANONYMOUS_NAMESPACE.into())
}

/// A demangled name without its result and parameters: `ns::f<int>` for `void ns::f<int>(int*)`.
pub fn without_signature(demangled: &str) -> &str {
    let mut depth = 0;
    let start = demangled.char_indices().rev().find(|&(_, c)| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    let name = start
        .filter(|&(_, c)| c == '(')
        .map_or(demangled, |(at, _)| &demangled[..at]);
    name.strip_prefix("void ").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn means(query: &str, symbol: &str) -> bool {
        let query = NameQuery::new(query);
        let name = plain_name(symbol);
        let matches = query.matches_function(&name, Some(symbol));
        assert!(
            !matches || query.bare() == bare(&name) && symbol.contains(&query.mangled_fragment())
        );
        matches
    }

    #[test]
    fn a_kernel_is_named_without_its_signature() {
        assert_eq!(
            without_signature("void ns::f<int (*)(int)>(int*, void (*)())"),
            "ns::f<int (*)(int)>"
        );
        assert_eq!(without_signature("reverse"), "reverse");
    }

    #[test]
    fn functions_match_by_any_ending_of_their_name() {
        let scale = "_ZN2ns5scaleIfEEvPT_S1_";
        for query in [
            "scale",
            "ns::scale",
            "::ns::scale",
            "scale<float>",
            "scale< float >(float *, float)",
            scale,
        ] {
            assert!(means(query, scale), "{query}");
        }
        for query in [
            "cale",
            "::scale",
            "other::scale",
            "scale<int>",
            "scale(int)",
            "scale:",
            "",
        ] {
            assert!(!means(query, scale), "{query}");
        }
        assert!(means("hit(const float*, unsigned)", "_Z3hitPKfj"));
        assert!(means(
            "std::vector<int>::clear",
            "_ZNSt6vectorIiSaIiEE5clearEv"
        ));
        assert!(means("cub::sum", "_ZN3cub17CUB_300001_SM_9003sumEv"));
        assert!(means("tile<16>", "_Z4tileILm16EEvv"));
        assert!(means("Vec::operator +", "_ZNK3VecplERKS_"));
        assert!(!means("operator+=", "_ZNK3VecplERKS_"));
        assert!(means("operator()", "_ZZ4mainENKUliE_clEi"));
        assert!(means("~Vec", "_ZN3VecD2Ev"));
        assert!(!means("Vec", "_ZN3VecD2Ev"));
        assert!(means("label", "_Z5labelB5cxx11v"));
    }

    #[test]
    fn names_are_spelled_as_in_gdb() {
        assert_eq!(
            canonical("pair<long unsigned int, short int const*>"),
            "pair<unsigned long, short const*>"
        );
        assert_eq!(canonical("long double"), "long double");
        assert_eq!(canonical("signed char"), "signed char");
        assert_eq!(demangle("_ZN20_INTERNAL_1f_4_a_cu_4halfEi"), "half(int)");
        assert_eq!(demangle("i"), "i");
        assert_eq!(demangle("_Z5labelB5cxx11v"), "label[abi:cxx11]()");
        let of_numba = "_ZN8__main__6spacesB2v1B8cw51cXTLEi";
        assert_eq!(demangle(of_numba), "__main__::spaces(int)");
    }

    #[test]
    fn device_classes_are_spelled_as_the_hosts() {
        for (device, host) in [
            ("a<b<int, 2UL>,2UL>", "a<b<int, 2>, 2>"),
            ("a<(unsigned long)3, (long)-1>", "a<3, -1>"),
            ("a<(ns::kind)1, b2u>", "a<(ns::kind)1, b2u>"),
            ("a<int, >", "a<int>"),
            ("a<void (int), 1>", "a<void (int), 1>"),
        ] {
            assert_eq!(as_host_spells(device), host);
        }
        assert_eq!(scope_of("a::b<c::d>::operator<"), Some("a::b<c::d>"));
        assert_eq!(scope_of("f<c::d>"), None);
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_a_query(text in "(operator|[a-c1é:<>()\\[\\]{} ~,]|\\[abi:){0,12}") {
            let query = NameQuery::new(&text);
            query.matches_function(&text, Some("_Z1ai"));
            query.matches_whole(&text);
        }
    }
}
