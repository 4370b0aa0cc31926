"""A Django project whose views know nothing of writegate."""

import contextlib
import os
from urllib.parse import urlsplit

import deaths
import django
import settings as guide
from django.conf import settings

url = urlsplit(os.environ["DATABASE_URL"])
database = {
    "ENGINE": "django.db.backends.postgresql",
    "NAME": url.path[1:],
    "USER": url.username,
    "HOST": url.hostname,
    "PORT": url.port,
}
settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    MIDDLEWARE=[
        *guide.MIDDLEWARE,
        "django.middleware.gzip.GZipMiddleware",
    ],
    DATABASES={
        "default": database | {"ATOMIC_REQUESTS": "ATOMIC_REQUESTS" in os.environ},
        "other": dict(database),
        "logs": dict(database),
    },
    WRITEGATE_UNGUARDED_DATABASES=["logs"],
    LOGGING={
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": {"all": {"class": "logging.StreamHandler"}},
        "root": {"handlers": ["all"]},
    },
)
django.setup()

from django.contrib.auth.views import redirect_to_login
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import DatabaseError, connection, models, transaction
from django.db.backends.signals import connection_created
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import path
from rest_framework import serializers, viewsets
from rest_framework.decorators import api_view
from rest_framework.response import Response


class Order(models.Model):
    item = models.TextField()

    class Meta:
        app_label = "shop"
        db_table = "orders"


class OrderSerializer(serializers.ModelSerializer):
    class Meta:
        model = Order
        fields = ("id", "item")


class Orders(viewsets.ModelViewSet):
    queryset = Order.objects.all()
    serializer_class = OrderSerializer


def form(request):
    response = redirect(f"/orders/{Order.objects.create(item=request.POST['item']).id}")
    response.set_cookie("session", "cookie-secret")
    return response


@api_view(["DELETE"])
def cancel(request, item):
    Order.objects.create(item=item)
    return Response(status=204)


def edge(request, case, item):
    def write(using="default"):
        return Order.objects.using(using).create(item=item)

    def stream():
        yield "a"
        write()
        if case == "broken-stream":
            raise RuntimeError("the stream failed")
        yield "b" * 500

    if case == "nothing":
        return JsonResponse({"seen": request.headers.get("Write-Receipt")})
    if case == "guest":
        return redirect_to_login(request.path)
    if case.endswith("stream"):
        return StreamingHttpResponse(stream(), content_type="text/plain")
    write({"elsewhere": "other", "unguarded": "logs"}.get(case, "default"))
    if case.endswith("hook"):
        transaction.on_commit(lambda: write("other"))
    if case == "raise":
        raise RuntimeError("the view failed")
    if case == "swallow":
        with contextlib.suppress(DatabaseError), connection.cursor() as cursor:
            cursor.execute("SELECT 1 / 0")
    if case == "binary":
        return HttpResponse(b"\xff\0", content_type="image/png")
    return JsonResponse({}, status=int(case[:3]) if case[0].isdigit() else 200)


@transaction.non_atomic_requests
async def create_async(request, item):
    return JsonResponse({"id": (await Order.objects.acreate(item=item)).id}, status=201)


urlpatterns = [
    path("orders", Orders.as_view({"post": "create"})),
    path("form", form),
    path("cancel/<item>", cancel),
    path("async/<item>", create_async),
    path("edge/<case>/<item>", edge),
]


def around_statement(execute, sql, *rest):
    deaths.reach_statement("before", sql)
    result = execute(sql, *rest)
    deaths.reach_statement("after", sql)
    return result


def watch(connection, **_):
    if connection.alias == "default" and not connection.execute_wrappers:
        connection.execute_wrappers.append(around_statement)


connection_created.connect(watch)
wsgi = deaths.wsgi(get_wsgi_application())
asgi = deaths.asgi(get_asgi_application())
