use std::fs;

use tokio::sync::oneshot;
use trunkline_testkit::{Place, on_both_stores};
use trunkline_undo::UndoError;

use crate::Desk;

on_both_stores!(
    overlapping_calls_keep_their_own_changes,
    a_call_whose_process_died_can_be_undone,
    content_is_stored_once_and_a_call_past_the_quota_is_not_run,
    a_folder_with_too_many_files_is_not_covered,
    a_call_that_is_sent_twice_is_undone_as_one,
    only_calls_that_changed_something_are_listed,
);

async fn overlapping_calls_keep_their_own_changes(place: Place) {
    let outer = Desk::new(&place, "mkdir inner").await;
    let inner = Desk { notes: outer.notes.join("inner"), ..outer.reopened().await };
    let desks = [outer.clone(), outer.clone(), outer.reopened().await, inner];
    let calls = desks.iter().cloned().enumerate().map(|(id, desk)| {
        let file = outer.notes.join(format!("inner/{id}"));
        let work = async move {
            fs::write(file, "x").unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(30)).await;
        };
        tokio::spawn(async move { desk.call(&id.to_string(), work).await })
    });
    for call in calls.collect::<Vec<_>>() {
        call.await.unwrap().unwrap();
    }
    for id in ["0", "1", "2", "3"] {
        assert_eq!(outer.changed(id).await, [id]);
    }
}

async fn a_call_whose_process_died_can_be_undone(place: Place) {
    let desk = Desk::new(&place, "echo old > a").await;
    let (dying, file, (written, is_written)) =
        (desk.reopened().await, desk.notes.join("a"), oneshot::channel());
    let work = async move {
        fs::write(file, "half").unwrap();
        written.send(()).unwrap();
        std::future::pending().await
    };
    let call = tokio::spawn(async move { dying.call("dead", work).await });
    is_written.await.unwrap();
    call.abort();
    desk.run("next", "echo x > b").await.unwrap();
    assert_eq!(
        (desk.changed("dead").await, desk.changed("next").await),
        (vec!["a".into()], vec!["b".into()])
    );
    desk.restore("dead").await.unwrap();
    assert_eq!(fs::read_to_string(desk.notes.join("a")).unwrap(), "old\n");
}

async fn content_is_stored_once_and_a_call_past_the_quota_is_not_run(place: Place) {
    let mut desk = Desk::new(&place, "head -c 600 /dev/urandom > a; cp a b; cp a c").await;
    desk.settings.quota_bytes = 1000;
    let before = desk.picture();
    desk.run("fills", "head -c 600 /dev/urandom > a").await.unwrap();
    let refusal = desk.run("refused", "touch ran").await.unwrap_err();
    assert!(refusal.message.contains("undo.quotaBytes") && !desk.notes.join("ran").exists());

    desk.restore("fills").await.unwrap();
    assert!(desk.picture() == before);
    assert_eq!(desk.undo.prune(0).await.unwrap(), 2);
    desk.run("fits", "echo x > d").await.unwrap();
    assert!(matches!(desk.restore("fills").await, Err(UndoError::Unknown(_))));
}

async fn a_folder_with_too_many_files_is_not_covered(place: Place) {
    let mut desk = Desk::new(&place, "touch a b c").await;
    desk.settings.max_files = 2;
    assert!(desk.run("call", "true").await.unwrap_err().message.contains("undo.maxFiles"));
}

async fn a_call_that_is_sent_twice_is_undone_as_one(place: Place) {
    let desk = Desk::new(&place, "echo 0 > a").await;
    let before = desk.picture();
    for script in ["true", "echo 1 > a", "echo 2 > a; touch b"] {
        desk.run("call", script).await.unwrap();
    }
    assert_eq!(desk.undo.recent(9).await.unwrap().len(), 1);
    desk.restore("call").await.unwrap();
    assert_eq!(desk.picture(), before);
}

async fn only_calls_that_changed_something_are_listed(place: Place) {
    let desk = Desk::new(&place, "echo 1 > a").await;
    desk.run("idle", "echo 1 > a").await.unwrap();
    desk.run("busy", "echo 2 > a").await.unwrap();
    let ids: Vec<_> = desk.undo.recent(9).await.unwrap().into_iter().map(|call| call.id).collect();
    assert_eq!(ids, ["busy"]);
}
