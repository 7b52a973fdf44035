//! The compiler's words for each misuse. `TRYBUILD=overwrite` writes them anew.

#[test]
fn misuse_of_the_attributes_is_explained() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
