async def test_an_unknown_route_needs_the_key_too(client):
    async with client.stranger.get("/v1/nothing") as response:
        assert response.status == 401
    assert "Not Found" in (await client.json("/v1/nothing", status=404))["error"]["message"]
