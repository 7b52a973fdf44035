//! The manual's code runs as doctests. This holds its first two programs to their size.

#[test]
fn a_server_takes_ten_lines_and_a_client_eight() {
    let manual = std::fs::read_to_string(trunkline_testkit::repository().join("docs/sdk.md")).unwrap();
    let mut programs = manual.split("```rust").skip(1).map(|rest| rest.split("```").next().unwrap());
    for most in [10, 8] {
        let program = programs.next().unwrap();
        assert!(program.contains("fn main") && !program.contains("\n# "), "it must be whole: {program}");
        assert!(program.lines().skip(1).count() <= most, "{program}");
    }
}
