"""REST framework's own views."""

from django_client import PASSWORD, Client, after_502, existing, signed_in, stored
from scenario import MB, Operation, Step, in_turn, noise, toggle, twice


def rest_operations() -> list[Operation]:
    alice, bob = signed_in("alice"), signed_in("bob")
    notes = "/api/notes/"
    patched, liked = (f"{notes}{existing(title)}/" for title in ["patched", "liked"])

    def log_in(name: str) -> Step:
        return lambda: Client().call("POST", "/api/token/", json={"username": name, "password": PASSWORD})

    def create(client: Client, title: str) -> Step:
        return lambda: client.call("POST", notes, json={"title": title})

    def search(client: Client) -> Step:
        return lambda: client.call("POST", f"{notes}search/", json={"title": "liked"})

    return [
        Operation("REST: log in twice", twice(log_in("alice"))),
        Operation("REST: log in after a 502", after_502(log_in("bob"))),
        Operation("REST: create", create(alice, "milk"), stored("milk")),
        Operation("REST: create the same twice", twice(create(alice, "tea")), stored("tea"), "repeat"),
        Operation(
            "REST: two users create the same",
            in_turn(create(alice, "jam"), create(bob, "jam")),
            stored("jam"),
            "collision",
        ),
        Operation(
            "REST: create, delete, create",
            toggle(
                create(alice, "draft"), lambda: alice.call("DELETE", f"{notes}{alice.last.json()['id']}/")
            ),
            stored("draft"),
        ),
        Operation(
            "REST: patch A, B, A",
            lambda: [alice.call("PATCH", patched, json={"text": text}) for text in "ABA"],
            stored("patched"),
        ),
        Operation(
            "REST: like, unlike, like",
            toggle(
                lambda: alice.call("POST", f"{liked}like/"), lambda: alice.call("DELETE", f"{liked}like/")
            ),
            stored("liked"),
        ),
        Operation("REST: search twice", twice(search(alice))),
        Operation("REST: a second user searches", search(bob)),
        Operation("REST: an invalid note twice", twice(create(alice, "")), stored("")),
        Operation(
            "REST: broken JSON",
            lambda: alice.call("POST", notes, data='{"title":', headers={"Content-Type": "application/json"}),
            stop="limit",
        ),
        Operation(
            "REST: upload 12 MB",
            lambda: alice.call(
                "POST", notes, data={"title": "video"}, files={"file": ("a.bin", noise(12 * MB))}
            ),
            stored("video"),
        ),
        Operation(
            "REST: stream a 3 MB export", lambda: alice.call("POST", f"{notes}export/", json={"rows": 3000})
        ),
    ]
