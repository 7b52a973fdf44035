use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use trunkline_testkit::{Place, on_both_stores};
use trunkline_undo::{Effect, UndoError};

use crate::{Desk, shell};

on_both_stores!(
    every_kind_of_change_is_undone_and_redone,
    the_preview_shows_the_way_back,
    later_work_is_never_lost,
    edits_between_calls_belong_to_no_call,
    a_restore_that_failed_halfway_goes_on,
);

const FURNISHED: &str = "mkdir -p d/e empty; echo one > a; echo two > d/e/b; chmod 640 a; chmod 750 d
    head -c 2500000 /dev/urandom > big; ln -s /nowhere link; echo twin > h1; ln h1 h2; : > nothing";

async fn every_kind_of_change_is_undone_and_redone(place: Place) {
    for script in [
        "echo new > c; mkdir -p x/y; echo z > x/y/z",
        "touch -r a ../time; echo eno > a; touch -r ../time a",
        "mv d moved; mv a moved/a",
        "rm -r d empty big link nothing",
        "chmod 755 a; chmod 700 d",
        "rm -r d a; echo file > d; mkdir a; echo in > a/in",
        "rm -r d; ln -s .. d; ln -sfn a link",
        "rm h2",
        "echo both >> h1",
        "printf x > \"$(printf 'odd\\n\\033name')\"",
        "rm -r \"$PWD\"",
    ] {
        let desk = Desk::new(&place, FURNISHED).await;
        let before = desk.picture();
        desk.run("call", script).await.unwrap();
        let after = desk.picture();
        let undone = desk.reopened().await.restore("call").await.unwrap().unwrap();
        assert!(desk.picture() == before, "{script}");
        assert_eq!(desk.restore("call").await.unwrap(), None, "{script}");
        desk.restore(&undone).await.unwrap();
        assert!(desk.picture() == after, "{script}");
    }
}

async fn the_preview_shows_the_way_back(place: Place) {
    let desk = Desk::new(&place, "printf 'same\\nold\\n' > a; ln -s a link").await;
    desk.run("call", "printf 'same\\nnew\\n' > a; rm link; printf '\\0' > binary; chmod 600 binary")
        .await
        .unwrap();
    let preview = desk.undo.preview("call", &desk.settings).await.unwrap();
    let steps: Vec<_> = preview.steps.iter().map(|step| (step.effect, step.diff.as_str())).collect();
    let wanted = [
        (Effect::Revert, "@@ -1,2 +1,2 @@\n same\n-new\n+old\n"),
        (Effect::Remove, "-(file, mode 600, 1 bytes)\n"),
        (Effect::Recreate, "+(link to a)\n"),
    ];
    assert_eq!(steps, wanted);
}

async fn later_work_is_never_lost(place: Place) {
    for later in ["echo later > a", "echo later > new/other", "echo later > d/e/b", "rm -r d/e"] {
        let desk = Desk::new(&place, FURNISHED).await;
        desk.run("call", "echo call > a; mkdir new; rm d/e/b").await.unwrap();
        shell(&desk.notes, later);
        let picture = desk.picture();
        assert!(matches!(desk.restore("call").await, Err(UndoError::ChangedSince(_))), "{later}");
        assert!(desk.picture() == picture);
    }
}

async fn edits_between_calls_belong_to_no_call(place: Place) {
    let desk = Desk::new(&place, "echo 0 > a").await;
    desk.run("first", "echo 1 > b").await.unwrap();
    shell(&desk.notes, "echo mine > a; echo mine > c");
    desk.run("second", "echo 2 > a").await.unwrap();
    desk.restore("second").await.unwrap();
    assert_eq!(fs::read_to_string(desk.notes.join("a")).unwrap(), "mine\n");
    assert!(desk.notes.join("c").exists());
}

async fn a_restore_that_failed_halfway_goes_on(place: Place) {
    let desk = Desk::new(&place, "mkdir d; echo 1 > d/a; echo 2 > z").await;
    let before = desk.picture();
    desk.run("call", "rm -r d z; mkdir z; mkfifo z/pipe; mkdir zz").await.unwrap();
    let after_removal = desk.restore("call").await;
    assert!(matches!(after_removal, Err(UndoError::File(..))) && !desk.notes.join("zz").exists());
    shell(&desk.notes, "rm z/pipe");
    desk.reopened().await.restore("call").await.unwrap();
    assert!(desk.picture() == before);
}

fn step() -> impl Strategy<Value = String> {
    let path = || prop::sample::select(&["a", "b", "a/a", "a/b", "b/a", "a/a/a"][..]);
    (0..6, path(), path(), 0..3).prop_map(|(kind, one, other, text)| match kind {
        0 => format!("test -L {one} || echo {text} > {one}"),
        1 => format!("mkdir -p {one}"),
        2 => format!("rm -rf {one}"),
        3 => format!("mv {one} {other}"),
        4 => format!("ln -s {other} {one}"),
        _ => format!("chmod 7{text}{text} {one}"),
    })
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_calls_are_undone_in_reverse(calls in prop::collection::vec(prop::collection::vec(step(), 1..8), 1..5)) {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (desk, mut pictures) = (Desk::new(&Place::sqlite(), "").await, Vec::new());
            for (id, steps) in calls.iter().enumerate() {
                pictures.push(desk.picture());
                desk.run(&id.to_string(), &format!("set +e; exec 2>&-; {}; true", steps.join("; "))).await.unwrap();
            }
            for (id, picture) in pictures.iter().enumerate().rev() {
                if desk.picture() != *picture {
                    desk.restore(&id.to_string()).await.unwrap();
                }
                assert_eq!(desk.picture(), *picture);
            }
        });
    }
}
