<?xml version="1.0" encoding="UTF-8"?>
<!-- Only resolves the peers' jars, one profile for each. The driver runs javac itself. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>chronq</groupId>
  <artifactId>peers</artifactId>
  <version>1</version>
  <profiles>
    <profile>
      <id>chronicle-queue</id>
      <dependencies>
        <dependency>
          <groupId>net.openhft</groupId>
          <artifactId>chronicle-queue</artifactId>
          <version>2026.4</version>
          <exclusions>
            <!-- It would report usage over the network. -->
            <exclusion>
              <groupId>net.openhft</groupId>
              <artifactId>chronicle-analytics</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>aeron-all</id>
      <dependencies>
        <dependency>
          <groupId>io.aeron</groupId>
          <artifactId>aeron-all</artifactId>
          <version>1.49.3</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
